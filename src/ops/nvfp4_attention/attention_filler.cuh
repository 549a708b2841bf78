// The attention kernel's filler warps, one a unit. They write the zeros of ruled-out tiles, and
// build the scale tables, which keeps division out of the math warps' code.
#pragma once

#include <cstdint>
#include <cuda/atomic>

#include "ops/nvfp4_attention/attention_storage.cuh"

namespace warpmark::nvfp4 {

// A store covers one row of four neighbouring tiles.
template <class IsBehind>
__device__ __forceinline__ void fill_unit(const Parameters& parameters, Unit unit, float decisive,
                                          const IsBehind& is_behind) {
  // Zeros written at full speed hold up the math warps' loads and stores, so the filler pauses
  // until it falls an item behind. On an H100 that takes 9% off 32 x 1024 causal tokens; half this
  // pause, or twice it, gives back 4 to 5%.
  constexpr int kBurstRows = 4;
  constexpr int kPauseNs = 256;
  constexpr int kTileLanes = kTileSize / 8;
  const int lane = threadIdx.x % 32;
  const int tiles = parameters.shape().tiles();
  const TileSummary* summaries = parameters.summary_row(unit.batch, unit.token_tile);
  uint16_t* corner = row_of(parameters.weights, unit.batch, unit.head, unit.token_tile * kTileSize);
#pragma unroll 1
  for (int first = 0; first < tiles; first += 32 / kTileLanes) {
    const int tile = first + lane / kTileLanes;
    const TileSummary summary = summaries[min(tile, tiles - 1)];
    if (tile < tiles && summary.kind(decisive) == TileKind::kRuledOut) {
      uint16_t* chunk = corner + tile * kTileSize + lane % kTileLanes * 8;
#pragma unroll 1
      for (int row = 0; row < kTileSize; row += kBurstRows) {
#pragma unroll
        for (int i = 0; i < kBurstRows; ++i) {
          __stcs(reinterpret_cast<uint4*>(chunk), uint4{});
          chunk += parameters.weights.strides[2];
        }
        if (!is_behind()) __nanosleep(kPauseNs);
      }
    }
    __syncwarp();
  }
}

// A unit's filler takes the tokens as far from the end as the unit's are from the start. Under a
// causal mask, each block then writes zeros in proportion to its arithmetic, and memory stays busy.
__device__ __forceinline__ void fill_items(const Parameters& parameters, AttentionStorage& storage,
                                           int member, float decisive) {
  for (gpu::RingPosition<kFillSlots> at;;) {
    storage.fill_ring.wait_until_filled(at);
    const Item item = storage.fill_items[at.stage];
    storage.fill_ring.freed[at.stage].arrive();
    at.advance();
    if (item.kv_index < 0) return;
    Unit unit = parameters.plan.schedule.unit(item, member);
    if (unit.token_tile < 0) continue;
    unit.token_tile = parameters.shape().tiles() - 1 - unit.token_tile;
    fill_unit(parameters, unit, decisive,
              [&] { return storage.fill_ring.filled[at.stage].has_passed(at.parity); });
  }
}

// This waits only for items that running blocks have drawn, so the grid need not be resident.
__device__ __forceinline__ float await_largest_probability(const Parameters& parameters) {
  const cuda::atomic_ref<int, cuda::thread_scope_device> finished(
      parameters.control->warps_with_statistics);
  const int warps = parameters.shape().query_rows() / kWarpRows;
  while (finished.load(cuda::memory_order_acquire) < warps) __nanosleep(200);
  return BFloat16::round(__ldcg(&parameters.control->largest_probability));
}

// Builds the quantiser of a product's left operand, and the scale of its result.
__device__ __forceinline__ void prepare_product(float largest_left, float largest_right,
                                                gpu::Nvfp4Quantizer& quantizer, uint32_t& scale,
                                                gpu::Mbarrier& ready) {
  const int thread = threadIdx.x - 32 * (kMathWarps + 1);
  const auto left = Nvfp4TensorScale::from_largest(largest_left);
#pragma unroll 1
  for (int code = thread; code < gpu::Nvfp4Quantizer::kScaleCodes; code += kFillerThreads) {
    quantizer.build(left, code);
  }
  if (thread == kFillerThreads - 1) {
    scale = gpu::pair::both(product_scale(left, Nvfp4TensorScale::from_largest(largest_right)));
  }
  ready.arrive();
}

__device__ __forceinline__ void run_filler(const Parameters& parameters, AttentionStorage& storage,
                                           int member) {
  const Control& control = *parameters.control;
  const bool one_round = takes_one_round(control);
  // The probabilities' table comes before the zeros if it can, and after them if it has to wait.
#pragma unroll 1
  for (int job = 0; job < 3; ++job) {
    if (job == (one_round ? 2 : 1)) {
      fill_items(parameters, storage, member, decisive_gap(control));
    } else if (job == 0) {
      prepare_product(control.largest_query, control.largest_key, storage.query_quantizer,
                      storage.score_scale, storage.query_scales_ready);
    } else {
      prepare_product(one_round ? 1 : await_largest_probability(parameters), control.largest_value,
                      storage.weight_quantizer, storage.output_scale, storage.weight_scales_ready);
    }
  }
}

}  // namespace warpmark::nvfp4
