// A ring of shared-memory stages between threads that fill them and threads that use them.
#pragma once

#include <cstdint>

#include "gpu/mbarrier.cuh"

namespace warpmark::gpu {

// Tells the compiler that all lanes agree, so that it can use uniform registers and branches.
__device__ __forceinline__ uint32_t uniform(uint32_t value) {
  return __shfl_sync(~0U, value, 0);
}

// A thread's place in the ring. Every role passes every stage, in order.
template <int kStages>
struct RingPosition {
  uint32_t stage = 0;
  uint32_t parity = 0;

  __device__ __forceinline__ void advance() {
    if (++stage == kStages) {
      stage = 0;
      parity ^= 1;
    }
  }
};

template <int kStages>
struct Pipeline {
  using Position = RingPosition<kStages>;

  Mbarrier filled[kStages];
  Mbarrier freed[kStages];

  // All threads call this, and a CTA-wide barrier must follow. A warp sets up one barrier at a
  // time, so each stage gets a warp of its own, from `first_warp` on.
  __device__ __forceinline__ void init(uint32_t fill_arrivals, uint32_t free_arrivals,
                                       uint32_t first_warp = 0) {
    const uint32_t warp = uniform(threadIdx.x / 32) - first_warp;
    if (warp < kStages && threadIdx.x % 32 == 0) {
      filled[warp].init(fill_arrivals);
      freed[warp].init(free_arrivals);
    }
  }

  __device__ __forceinline__ void wait_until_free(Position at) {
    freed[at.stage].wait(at.parity ^ 1);
  }

  __device__ __forceinline__ void wait_until_filled(Position at) {
    filled[at.stage].wait(at.parity);
  }

  // Every thread that used the stage calls this. That costs no more than one arrival a warp, which
  // compute-sanitizer's racecheck cannot follow.
  __device__ __forceinline__ void release(Position at) { freed[at.stage].arrive(); }
};

}  // namespace warpmark::gpu
