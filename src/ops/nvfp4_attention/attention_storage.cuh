// What the three roles of the attention kernel share: its arguments, its shared memory, and the
// notices by which the loader steers the others.
#pragma once

#include <cuda.h>

#include <cstdint>

#include "gpu/nvfp4_quantizer.cuh"
#include "gpu/pipeline.cuh"
#include "gpu/swizzled_tile.cuh"
#include "ops/nvfp4_attention/kernels.hpp"

namespace warpmark::nvfp4 {

inline constexpr int kMathWarps = 4 * kItemUnits;
inline constexpr int kFillerThreads = 32 * kItemUnits;
inline constexpr int kWarpRows = kTileSize / 4;
inline constexpr int kSlots = 11;
inline constexpr int kFillSlots = 4;

using QueryTile = gpu::SwizzledTile<kTileSize, kHeadSize>;
using KeyTile = gpu::SwizzledTile<kTileSize, kHeadSize>;
using ValueTile = gpu::SwizzledTile<kHeadSize, kTileSize>;
using MaskTile = gpu::SwizzledTile<kTileSize, kTileSize>;
using StagingTile = gpu::SwizzledTile<kWarpRows, kTileSize>;

struct TensorMaps {
  CUtensorMap query;  // boxes of kTileSize rows
  CUtensorMap mask;
  CUtensorMap output;  // boxes of kWarpRows rows
  CUtensorMap weights;
};

// An item's passes over its keys. With none, it is the signal to stop.
inline constexpr uint32_t kStatisticsPass = 1;
inline constexpr uint32_t kOutputPass = 2;

// Comes with each slot of the ring. The slots of one item are, in order:
//
//     a query tile for each unit
//     statistics pass, for each key tile that some unit needs:  keys, masks
//     output pass, for the same tiles backwards:                keys, masks, values
struct Notice {
  uint32_t bits;

  // `users` has a bit for each warpgroup that reads the slot.
  __device__ __forceinline__ static Notice of_queries(uint32_t users, uint32_t passes) {
    return {users | passes << kCountShift};
  }

  __device__ __forceinline__ static Notice of_keys(uint32_t users, uint32_t masks, bool last,
                                                   uint32_t key_tile) {
    return {users | masks << kCountShift | (last ? kLastBit : 0) | key_tile * kTileSize};
  }

  __device__ __forceinline__ bool is_for(int member) const { return (bits & 1U << member) != 0; }
  __device__ __forceinline__ bool has_users() const { return bits % (1U << kItemUnits) != 0; }
  __device__ __forceinline__ uint32_t passes() const { return bits >> kCountShift & 3; }
  __device__ __forceinline__ uint32_t masks_to_follow() const { return bits >> kCountShift & 3; }
  __device__ __forceinline__ bool ends_pass() const { return (bits & kLastBit) != 0; }
  __device__ __forceinline__ int first_key() const { return bits / kTileSize * kTileSize; }

  static constexpr int kCountShift = kItemUnits;
  static constexpr uint32_t kLastBit = 4U << kCountShift;
  static_assert(kLastBit < kTileSize);
};

union Slot {
  QueryTile query;
  KeyTile key;
  ValueTile value;
  MaskTile mask;
};

struct AttentionStorage {
  Slot slots[kSlots];
  StagingTile staging[kMathWarps][2];
  gpu::Nvfp4Quantizer query_quantizer;
  gpu::Nvfp4Quantizer weight_quantizer;
  uint32_t score_scale;  // these two as pairs
  uint32_t output_scale;
  gpu::Mbarrier query_scales_ready;
  gpu::Mbarrier weight_scales_ready;  // and so are all rows' statistics
  gpu::Pipeline<kSlots> ring;
  Notice notices[kSlots];
  Unit query_units[kSlots];
  gpu::Pipeline<kFillSlots> fill_ring;
  Item fill_items[kFillSlots];  // a negative kv_index is the signal to stop
};

__device__ __forceinline__ float decisive_gap(const Control& control) {
  return decisive_gap(control.largest_query, control.largest_key);
}

// The probabilities' scale needs the largest of them. If the mask shows that to be 1, each item
// makes both passes. Otherwise a first round of items finds it, and a second writes the outputs.
__device__ __forceinline__ bool takes_one_round(const Control& control) {
  return control.widest_lead > decisive_gap(control);
}

}  // namespace warpmark::nvfp4
