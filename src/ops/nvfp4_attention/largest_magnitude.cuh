// The largest magnitude in a tensor of heads, read 128 tokens (32 KB) at a time.
#pragma once

#include <cstdint>

#include "gpu/bfloat16_pair.cuh"
#include "gpu/ptx/pair_magnitude.cuh"
#include "ops/nvfp4_attention/kernels.hpp"

namespace warpmark::nvfp4 {

// The block size of the two kernels that come before attention.
inline constexpr int kScanThreads = 256;
inline constexpr int kScanWarps = kScanThreads / 32;

// Floats that are not negative order as their bits do.
__device__ __forceinline__ float warp_largest(float magnitude) {
  return __uint_as_float(__reduce_max_sync(~0U, __float_as_uint(magnitude)));
}

__device__ __forceinline__ void raise_to(float* largest, float magnitude) {
  atomicMax(reinterpret_cast<uint32_t*>(largest), __float_as_uint(magnitude));
}

// All threads call this, once a kernel; the first warp gets the answer.
__device__ __forceinline__ float block_largest(float magnitude) {
  __shared__ float of_warps[kScanWarps];
  of_warps[threadIdx.x / 32] = warp_largest(magnitude);
  __syncthreads();
  return warp_largest(of_warps[threadIdx.x % kScanWarps]);
}

// This thread's share of the `run`-th run of 128 tokens, counting through batches and heads.
__device__ __forceinline__ float largest_in_run(const Tensor& tensor, uint32_t run) {
  constexpr int kRowThreads = kHeadSize / 8;
  constexpr int kRowsAtOnce = kScanThreads / kRowThreads;
  constexpr int kLoads = kTokenMultiple / kRowsAtOnce;
  const uint32_t heads = tensor.shape[1];
  const uint32_t head_runs = static_cast<uint32_t>(tensor.shape[2]) / kTokenMultiple;
  const uint32_t head = run / head_runs;
  const uint16_t* first = row_of(tensor, head / heads, head % heads,
                                 run % head_runs * kTokenMultiple + threadIdx.x / kRowThreads) +
                          threadIdx.x % kRowThreads * 8;
  uint4 chunks[kLoads];
#pragma unroll
  for (int i = 0; i < kLoads; ++i) {
    chunks[i] = __ldcg(reinterpret_cast<const uint4*>(first + i * kRowsAtOnce * tensor.strides[2]));
  }
  uint32_t largest = 0;
#pragma unroll
  for (const uint4& chunk : chunks) {
    for (const uint32_t word : {chunk.x, chunk.y, chunk.z, chunk.w}) {
      largest = ptx::larger_magnitudes(largest, word);
    }
  }
  return gpu::pair::larger_half(largest & ~gpu::pair::kSigns);
}

}  // namespace warpmark::nvfp4
