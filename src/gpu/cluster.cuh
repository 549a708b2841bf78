// Messages between the CTAs of a cluster.
#pragma once

#include <cstdint>
#include <cuda/ptx>

#include "gpu/mbarrier.cuh"
#include "gpu/ptx/peer_memory.cuh"

namespace warpmark::gpu {

// Every thread calls this once its CTA's barriers are set up, and wait_for_cluster_start() before
// its first message or its exit. In between, the peers' start costs nothing. The wait empties L1.
__device__ __forceinline__ void announce_cluster_start() {
  cuda::ptx::fence_mbarrier_init(cuda::ptx::sem_release, cuda::ptx::scope_cluster);
  cuda::ptx::barrier_cluster_arrive(cuda::ptx::sem_relaxed);
}

__device__ __forceinline__ void wait_for_cluster_start() {
  cuda::ptx::barrier_cluster_wait();
}

// A place in a peer's shared memory, and the barrier there that counts the bytes sent to it.
class Mailbox {
 public:
  Mailbox() = default;

  // Both are named by this CTA's copies of them.
  __device__ __forceinline__ Mailbox(const void* place, const Mbarrier& barrier, uint32_t rank)
      : place_(ptx::peer_address(ptx::shared_address(place), rank)),
        barrier_(ptx::peer_address(ptx::shared_address(&barrier), rank)) {}

  template <class Value>
  __device__ __forceinline__ void send(Value value) const {
    ptx::store_to_peer(place_, value, barrier_);
  }

 private:
  uint32_t place_;
  uint32_t barrier_;
};

__device__ __forceinline__ void arrive_at_peer(const Mbarrier& barrier, uint32_t rank) {
  ptx::arrive_at_peer(ptx::peer_address(ptx::shared_address(&barrier), rank));
}

}  // namespace warpmark::gpu
