// A shared-memory barrier whose waiters need not arrive, and which can also count copied bytes.
#pragma once

#include <cstdint>
#include <cuda/ptx>

#include "gpu/ptx/async_copy.cuh"
#include "gpu/ptx/shared_memory.cuh"

namespace warpmark::gpu {

struct Mbarrier {
  uint64_t state;

  // One thread calls this; a CTA-wide barrier must follow before any other use.
  __device__ __forceinline__ void init(uint32_t arrivals) {
    cuda::ptx::mbarrier_init(&state, arrivals);
  }

  __device__ __forceinline__ void arrive() { cuda::ptx::mbarrier_arrive(&state); }

  // Arrives, and holds the phase open until bulk copies have delivered `bytes` more.
  __device__ __forceinline__ void arrive_expecting(uint32_t bytes) {
    cuda::ptx::mbarrier_arrive_expect_tx(cuda::ptx::sem_release, cuda::ptx::scope_cta,
                                         cuda::ptx::space_shared, &state, bytes);
  }

  // Arrives once this thread's earlier 16-byte copies have landed.
  __device__ __forceinline__ void arrive_after_copies() {
    ptx::arrive_after_copies(ptx::shared_address(&state));
  }

  // Waits for the end of the phase with this parity: 0 for the first, 1 for the second, and so on.
  // On a fresh barrier, parity 1 passes at once.
  __device__ __forceinline__ void wait(uint32_t parity) {
    while (!cuda::ptx::mbarrier_try_wait_parity(&state, parity)) {
    }
  }

  // Whether wait() would return at once.
  __device__ __forceinline__ bool has_passed(uint32_t parity) {
    return cuda::ptx::mbarrier_test_wait_parity(&state, parity);
  }
};

// Makes this thread's shared-memory writes visible to wgmma and to bulk copies.
__device__ __forceinline__ void fence_async_proxy() {
  cuda::ptx::fence_proxy_async(cuda::ptx::space_shared);
}

}  // namespace warpmark::gpu
