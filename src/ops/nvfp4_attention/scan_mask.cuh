// Summarises one strip of the mask, tile by tile (see mask_summary.hpp).
#pragma once

#include <cstdint>

#include "gpu/bfloat16_pair.cuh"
#include "gpu/ptx/dependent_launch.cuh"
#include "ops/nvfp4_attention/largest_magnitude.cuh"
#include "ops/nvfp4_attention/mask_summary.hpp"

namespace warpmark::nvfp4 {

// The two largest values seen, kept apart for each half of a pair.
struct TopTwo {
  uint32_t first;
  uint32_t second;

  __device__ __forceinline__ static TopTwo of(uint32_t word) {
    return {word, gpu::pair::kLowestFinite};
  }

  __device__ __forceinline__ void merge(TopTwo other) {
    namespace pair = gpu::pair;
    second = pair::max(pair::min(first, other.first), pair::max(second, other.second));
    first = pair::max(first, other.first);
  }

  __device__ __forceinline__ void merge_lanes(int lanes) {
    for (int distance = lanes / 2; distance > 0; distance /= 2) {
      merge({__shfl_xor_sync(~0U, first, distance), __shfl_xor_sync(~0U, second, distance)});
    }
  }
};

// A warp takes every eighth tile, and a lane 16 bytes of every fourth row.
__device__ __forceinline__ void scan_mask(const Parameters& parameters, uint32_t index) {
  namespace pair = gpu::pair;
  constexpr int kLaneRows = kStripRows / 4;
  __shared__ TopTwo row_tops[kScanWarps][kStripRows];
  const int tiles = parameters.shape().tiles();
  const int batch = index / (tiles * kTileStrips);
  const int strip = index % (tiles * kTileStrips);
  const int warp = threadIdx.x / 32;
  const int lane = threadIdx.x % 32;
  const uint16_t* first =
      row_of(parameters.mask, batch, 0, strip * kStripRows + lane / 8) + lane % 8 * 8;
  TileSummary* summaries = parameters.summary_row(batch, strip / kTileStrips);

  TopTwo tops[kLaneRows];
  for (TopTwo& top : tops) top = TopTwo::of(pair::kLowestFinite);
#pragma unroll 1
  for (int tile = warp; tile < tiles; tile += kScanWarps) {
    uint4 chunks[kLaneRows];
#pragma unroll
    for (int i = 0; i < kLaneRows; ++i) {
      chunks[i] = __ldcg(reinterpret_cast<const uint4*>(first + 4 * i * parameters.mask.strides[2] +
                                                        tile * kTileSize));
    }
    uint32_t largest = pair::kLowestFinite;
    uint32_t any_bits = 0;
#pragma unroll
    for (int i = 0; i < kLaneRows; ++i) {
      for (const uint32_t word : {chunks[i].x, chunks[i].y, chunks[i].z, chunks[i].w}) {
        tops[i].merge(TopTwo::of(word));
        largest = pair::max(largest, word);
        any_bits |= word;
      }
    }
    for (int distance = 16; distance > 0; distance /= 2) {
      largest = pair::max(largest, __shfl_xor_sync(~0U, largest, distance));
    }
    const bool nonzero = __any_sync(~0U, (any_bits & ~pair::kSigns) != 0);
    // Until the rows' maxima are known, the summary holds the tile's largest value.
    if (lane == 0) {
      summaries[tile].strips[strip % kTileStrips] =
          StripSummary::of(pair::larger_half(largest), nonzero);
    }
  }
#pragma unroll
  for (int i = 0; i < kLaneRows; ++i) {
    tops[i].merge_lanes(8);
    if (lane % 8 == 0) row_tops[warp][4 * i + lane / 8] = tops[i];
  }
  __syncthreads();

  TopTwo row = row_tops[0][lane % kStripRows];
  for (int other = 1; other < kScanWarps; ++other) row.merge(row_tops[other][lane % kStripRows]);
  row.merge({row.first >> 16, row.second >> 16});
  const float row_maximum = pair::unpack(row.first).x;
  const float lead = warp_largest(mask_gap(row_maximum, pair::unpack(row.second).x));
  float least_maximum = row_maximum;
  for (int distance = kStripRows / 2; distance > 0; distance /= 2) {
    least_maximum = fminf(least_maximum, __shfl_xor_sync(~0U, least_maximum, distance));
  }
  for (int tile = threadIdx.x; tile < tiles; tile += kScanThreads) {
    StripSummary& summary = summaries[tile].strips[strip % kTileStrips];
    summary = StripSummary::of(mask_gap(least_maximum, summary.value()), summary.nonzero());
  }
  if (threadIdx.x == 0 && lead > 0) {
    ptx::wait_for_previous_kernel();
    raise_to(&parameters.control->widest_lead, lead);
  }
}

}  // namespace warpmark::nvfp4
