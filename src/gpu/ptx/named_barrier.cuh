// The CTA's 16 hardware barriers. Barrier 0 is __syncthreads(); `threads` is a multiple of 32 and
// counts those that wait and those that only arrive.
#pragma once

namespace warpmark::ptx {

__device__ __forceinline__ void barrier_sync(int barrier, int threads) {
  asm volatile("bar.sync %0, %1;" ::"r"(barrier), "r"(threads) : "memory");
}

__device__ __forceinline__ void barrier_arrive(int barrier, int threads) {
  asm volatile("bar.arrive %0, %1;" ::"r"(barrier), "r"(threads) : "memory");
}

}  // namespace warpmark::ptx
