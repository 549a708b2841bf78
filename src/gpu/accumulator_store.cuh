#pragma once

#include <cstdint>

#include "gpu/half_types.cuh"
#include "gpu/ptx/shared_memory.cuh"
#include "gpu/swizzle.hpp"

namespace warpmark::gpu {

// Shared memory through which a warp turns 16 x 64 accumulator values into whole 128-byte rows.
inline constexpr int kStagingBytes = 16 * kSlabRowBytes;

// Scales a warp's 16 rows, rounds them, and calls store(turn, slab, chunk) four times for each 64
// columns. The chunk is row 4 * turn + lane / 8, from column 64 * slab + 8 * (lane % 8).
// `staging` is the shared address of kStagingBytes, aligned to 128, that the warp has to itself.
template <HalfType T, int kCount, class Store>
__device__ __forceinline__ void store_accumulator(const float (&accumulator)[kCount],
                                                  float2 row_scales, uint32_t staging,
                                                  Store store) {
  static_assert(kCount % 32 == 0);
  const uint32_t lane = threadIdx.x % 32;
  const uint32_t write_at = staging + swizzled_offset(16, lane % 16, lane / 16);
  const uint32_t read_at = staging + swizzled_offset(16, lane / 8, lane % 8);
#pragma unroll
  for (int slab = 0; slab < kCount / 32; ++slab) {
    __syncwarp();
#pragma unroll
    for (int block = 0; block < 4; ++block) {
      uint32_t fragment[4];
#pragma unroll
      for (int i = 0; i < 4; ++i) {
        const int at = 32 * slab + 8 * block + 2 * i;
        const float scale = i % 2 == 0 ? row_scales.x : row_scales.y;
        fragment[i] = pack_pair<T>(accumulator[at] * scale, accumulator[at + 1] * scale);
      }
      ptx::store_matrices(write_at ^ (2 * block * kChunkBytes), fragment);
    }
    __syncwarp();
    uint4 chunks[4];
#pragma unroll
    for (int turn = 0; turn < 4; ++turn) {
      chunks[turn] =
          ptx::load_shared_16((read_at ^ (turn % 2 * 4 * kChunkBytes)) + 4 * turn * kSlabRowBytes);
    }
#pragma unroll
    for (int turn = 0; turn < 4; ++turn) store(turn, slab, chunks[turn]);
  }
}

}  // namespace warpmark::gpu
