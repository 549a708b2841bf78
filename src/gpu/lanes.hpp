#pragma once

#include "core/host_device.hpp"

// A scheduler's loops mostly run once, so unrolling only lengthens the way into them.
#ifdef __CUDA_ARCH__
#define WARPMARK_KEEP_LOOP _Pragma("unroll 1")
#else
#define WARPMARK_KEEP_LOOP
#endif

namespace warpmark::gpu {

WARPMARK_HOST_DEVICE constexpr int smaller(int a, int b) {
  return a < b ? a : b;
}
WARPMARK_HOST_DEVICE constexpr int larger(int a, int b) {
  return a < b ? b : a;
}

// The threads that run a scheduler together: a whole warp on the GPU, and one thread on the host,
// where the same scheduler is tested. All lanes must reach each call.
struct Lanes {
#ifdef __CUDA_ARCH__
  static constexpr int kCount = 32;
  __device__ static int index() { return threadIdx.x % kCount; }
  __device__ static int sum(int value) { return __reduce_add_sync(~0U, value); }
  __device__ static int max(int value) { return __reduce_max_sync(~0U, value); }
  __device__ static int from(int lane, int value) { return __shfl_sync(~0U, value, lane); }

  // The lowest lane where `holds`, or -1.
  __device__ static int first(bool holds) { return __ffs(__ballot_sync(~0U, holds)) - 1; }

  // The sum over this lane and those below it.
  __device__ static int running_sum(int value) {
#pragma unroll
    for (int distance = 1; distance < kCount; distance *= 2) {
      const int below = __shfl_up_sync(~0U, value, distance);
      if (index() >= distance) value += below;
    }
    return value;
  }
#else
  static constexpr int kCount = 1;
  WARPMARK_HOST_DEVICE static int index() { return 0; }
  WARPMARK_HOST_DEVICE static int sum(int value) { return value; }
  WARPMARK_HOST_DEVICE static int max(int value) { return value; }
  WARPMARK_HOST_DEVICE static int from(int /*lane*/, int value) { return value; }
  WARPMARK_HOST_DEVICE static int first(bool holds) { return holds ? 0 : -1; }
  WARPMARK_HOST_DEVICE static int running_sum(int value) { return value; }
#endif
};

}  // namespace warpmark::gpu
