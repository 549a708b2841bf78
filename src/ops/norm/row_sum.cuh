// One float from each thread of a row, summed for all of them. Every route adds in the same order.
#pragma once

#include "gpu/cluster.cuh"
#include "ops/norm/plan.hpp"

namespace warpmark::norm {

// Over each group of `lanes`, a power of two up to kMostLanes.
template <unsigned kMostLanes = 32>
__device__ float sum_over_lanes(float value, unsigned lanes = kMostLanes) {
#pragma unroll
  for (unsigned distance = kMostLanes / 2; distance > 0; distance /= 2) {
    const float other = __shfl_xor_sync(~0U, value, distance);
    value += distance < lanes ? other : 0;
  }
  return value;
}

// Each warp of a row has one of kSlots, and the spare ones get zeros.
template <unsigned kSlots>
struct WarpSums {
  float4 fours[kSlots / 4];

  __device__ float& slot(unsigned index) { return reinterpret_cast<float*>(fours)[index]; }
  __device__ static bool pads(unsigned warps) {
    return threadIdx.x >= warps && threadIdx.x < kSlots;
  }

  __device__ float total() const {
    const float4 a = fours[threadIdx.x % (kSlots / 8) * 2];
    const float4 b = fours[threadIdx.x % (kSlots / 8) * 2 + 1];
    return sum_over_lanes<kSlots / 8>(((a.x + a.y) + (a.z + a.w)) + ((b.x + b.y) + (b.z + b.w)));
  }
};

template <unsigned kSlots>
__device__ float sum_over_block(float value, unsigned row_in_block) {
  __shared__ WarpSums<kSlots> rows[32 / kSlots];
  WarpSums<kSlots>& sums = rows[kSlots < 32 ? row_in_block : 0];
  const bool pads = sums.pads(blockDim.x / 32);
  value = sum_over_lanes(value);
  sums.slot(pads ? threadIdx.x : threadIdx.x / 32) = pads ? 0 : value;
  __syncthreads();
  return sums.total();
}

// Each warp pushes its sum to every block of the cluster. A block leaves only once all have
// arrived, so none is written to after it has gone.
template <unsigned kSlots>
struct ClusterSum {
  WarpSums<kSlots> sums;
  gpu::Mbarrier filled;

  // Call it while the loads are in flight.
  __device__ void start() {
#if __CUDA_ARCH__ >= 900
    if (threadIdx.x == 0) filled.init(1);
    gpu::announce_cluster_start();
    gpu::wait_for_cluster_start();
    if (threadIdx.x == 0) filled.arrive_expecting(sizeof(sums));
#endif
  }

  __device__ float finish(float value, unsigned rank, unsigned warp_in_row) {
#if __CUDA_ARCH__ >= 900
    const unsigned lane = threadIdx.x % 32;
    const bool pads = sums.pads(kClusterBlocks * blockDim.x / 32);
    const gpu::Mailbox mailbox(&sums.slot(pads ? lane : warp_in_row), filled,
                               pads ? rank : lane % kClusterBlocks);
    value = sum_over_lanes(value);
    if (pads || lane < kClusterBlocks) mailbox.send(pads ? 0.0F : value);
    filled.wait(0);
#endif
    return sums.total();
  }
};

}  // namespace warpmark::norm
