// Moves registers between the warpgroups of a CTA (setmaxnreg; sm_90a only). The kernel needs
// __launch_bounds__(threads, 1), and each role must be one branch of a single if/else.
#pragma once

namespace warpmark::ptx {

template <int kRegisters>
__device__ __forceinline__ void shrink_registers_to() {
  static_assert(kRegisters >= 24 && kRegisters <= 256 && kRegisters % 8 == 0);
  asm volatile("setmaxnreg.dec.sync.aligned.u32 %0;" ::"n"(kRegisters));
}

// Blocks until other warpgroups have given up enough.
template <int kRegisters>
__device__ __forceinline__ void grow_registers_to() {
  static_assert(kRegisters >= 24 && kRegisters <= 256 && kRegisters % 8 == 0);
  asm volatile("setmaxnreg.inc.sync.aligned.u32 %0;" ::"n"(kRegisters));
}

}  // namespace warpmark::ptx
