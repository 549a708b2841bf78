// A softmax in two passes over bf16 scores, for a result that is itself an output. A thread holds
// 16 keys of each of two rows, and shares those rows with three neighbouring lanes.
//
// The maximum is subtracted before the change of base, so that a row of huge masked scores neither
// overflows nor loses precision.
#pragma once

#include <cmath>

#include "gpu/nvfp4_quantizer.cuh"
#include "gpu/ptx/fast_math.cuh"
#include "ops/nvfp4_attention/plan.hpp"

namespace warpmark::nvfp4 {

inline constexpr float kLog2E = 1.4426950408889634F;

// The first pass. Each lane keeps its own maximum, so there is no shuffle until the end.
class RunningStatistics {
 public:
  __device__ __forceinline__ void add(const gpu::BlockPair& scores) {
    namespace pair = gpu::pair;
    raise_to(pair::max(maxima_, gpu::block_maxima<false>(scores)));
#pragma unroll
    for (int row = 0; row < 2; ++row) {
      float sum = 0;
#pragma unroll
      for (int i = 0; i < gpu::BlockPair::kWords; ++i) {
        const float2 score = pair::unpack(scores.words[row][i]);
        const float two = weight(score.x, row) + weight(score.y, row);
        sum = i == 0 ? two : sum + two;
      }
      sums_[row] += sum;
    }
  }

  __device__ __forceinline__ void finish(RowStatistics (&rows)[2]) {
    uint32_t maxima = gpu::pair::max(maxima_, __shfl_xor_sync(~0U, maxima_, 1));
    raise_to(gpu::pair::max(maxima, __shfl_xor_sync(~0U, maxima, 2)));
#pragma unroll
    for (int row = 0; row < 2; ++row) {
      float sum = sums_[row] + __shfl_xor_sync(~0U, sums_[row], 1);
      sum += __shfl_xor_sync(~0U, sum, 2);
      // Only a row of -inf sums to 0. An infinite logarithm gives it probabilities of 0.
      rows[row] = {maximum(row), sum == 0 ? INFINITY : log2f(sum)};
    }
  }

 private:
  __device__ __forceinline__ float maximum(int row) const {
    return row == 0 ? gpu::pair::unpack(maxima_).x : gpu::pair::unpack(maxima_).y;
  }

  __device__ __forceinline__ float weight(float score, int row) const {
    return ptx::exp2_approx((score - maximum(row)) * kLog2E);
  }

  __device__ __forceinline__ void raise_to(uint32_t maxima) {
    const float2 old = gpu::pair::unpack(maxima_);
    maxima_ = maxima;
    sums_[0] *= weight(old.x, 0);
    sums_[1] *= weight(old.y, 1);
  }

  uint32_t maxima_ = gpu::pair::kLowestFinite;
  float sums_[2] = {};
};

__device__ __forceinline__ float probability(float score, RowStatistics row) {
  return ptx::exp2_approx(fmaf(score - row.maximum, kLog2E, -row.log2_sum));
}

// The second pass.
__device__ __forceinline__ gpu::BlockPair probabilities(const gpu::BlockPair& scores,
                                                        const RowStatistics (&rows)[2]) {
  gpu::BlockPair result;
#pragma unroll
  for (int row = 0; row < 2; ++row) {
#pragma unroll
    for (int i = 0; i < gpu::BlockPair::kWords; ++i) {
      const float2 score = gpu::pair::unpack(scores.words[row][i]);
      result.words[row][i] =
          gpu::pair::pack(probability(score.x, rows[row]), probability(score.y, rows[row]));
    }
  }
  return result;
}

}  // namespace warpmark::nvfp4
