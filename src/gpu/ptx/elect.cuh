// Picks one lane of a converged warp, the same one every time. Unlike `lane == 0`, it tells the
// compiler that a single thread runs, so bulk copies under it need no loop over the lanes.
#pragma once

namespace warpmark::ptx {

__device__ __forceinline__ bool elect_one() {
  int elected;
  asm volatile("{ .reg .pred p; elect.sync _|p, 0xFFFFFFFF; selp.b32 %0, 1, 0, p; }"
               : "=r"(elected));
  return elected != 0;
}

}  // namespace warpmark::ptx
