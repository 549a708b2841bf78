// The attention kernel's math warpgroups. Each works on one unit at a time, with its quantised
// queries in registers. A BlockPair is a thread's share of a 64 x 64 tile: 16 consecutive columns
// of two rows, 8 apart (see operand_order.hpp).
#pragma once

#include <cstdint>
#include <cuda/ptx>

#include "gpu/ptx/elect.cuh"
#include "gpu/ptx/global_memory.cuh"
#include "gpu/ptx/tensor_copy.cuh"
#include "gpu/ptx/wgmma.cuh"
#include "ops/nvfp4_attention/attention_storage.cuh"
#include "ops/nvfp4_attention/exact_softmax.cuh"
#include "ops/nvfp4_attention/largest_magnitude.cuh"

namespace warpmark::nvfp4 {

using gpu::BlockPair;

template <class Operation>
__device__ __forceinline__ BlockPair make_blocks(const Operation& word_at) {
  BlockPair blocks;
#pragma unroll
  for (int row = 0; row < 2; ++row) {
#pragma unroll
    for (int i = 0; i < BlockPair::kWords; ++i) blocks.words[row][i] = word_at(row, i);
  }
  return blocks;
}

// bf16(bf16(sum) * scale) for the `tile`-th 64 columns of an accumulator.
template <int kCount>
__device__ __forceinline__ BlockPair scaled_sums(const float (&sums)[kCount], int tile,
                                                 uint32_t scale) {
  return make_blocks([&](int row, int i) {
    const int first = 32 * tile + 4 * i + 2 * row;
    return gpu::pair::multiply(gpu::pair::pack(sums[first], sums[first + 1]), scale);
  });
}

// Issues sums (+)= left right^T over the 64 columns of `right` from `column`.
template <int kCount, class Tile>
__device__ __forceinline__ void multiply_slab(float (&sums)[kCount], const BlockPair& left,
                                              const Tile& right, int column, bool accumulate) {
#pragma unroll
  for (int step = 0; step < 4; ++step) {
    const uint32_t fragment[4] = {left.words[0][2 * step], left.words[1][2 * step],
                                  left.words[0][2 * step + 1], left.words[1][2 * step + 1]};
    ptx::wgmma<__nv_bfloat16>(sums, fragment, right.sum_over_columns(0, column + 16 * step),
                              accumulate || step > 0);
  }
}

__device__ __forceinline__ void pin(BlockPair& blocks) {
  ptx::pin_registers(blocks.words[0]);
  ptx::pin_registers(blocks.words[1]);
}

class MathWarpgroup {
 public:
  __device__ __forceinline__ MathWarpgroup(const Parameters& parameters, const TensorMaps& maps,
                                           AttentionStorage& storage, int warp)
      : parameters_(parameters), maps_(maps), storage_(storage), warp_(warp) {}

  __device__ __forceinline__ void run() {
    storage_.query_scales_ready.wait(0);
    score_scale_ = storage_.score_scale;
    while (true) {
      const Notice start = take_queries();
      if (start.passes() == 0) break;
      RowStatistics rows[2] = {};
      BlockPair scores = {};
      if (start.passes() != kOutputPass) statistics_pass(scores, rows);
      if (start.passes() == kStatisticsPass) {
        if (is_mine(start)) publish(rows);
        continue;
      }
      storage_.weight_scales_ready.wait(0);
      if (start.passes() == kOutputPass && is_mine(start)) fetch(rows);
      output_pass(scores, rows, is_mine(start));
    }
    // The staging tiles must outlive the copies that read them.
    if (ptx::elect_one()) cuda::ptx::cp_async_bulk_wait_group_read(cuda::ptx::n32_t<0>{});
  }

 private:
  __device__ __forceinline__ static int lane() { return threadIdx.x % 32; }
  __device__ __forceinline__ int member() const { return warp_ / 4; }
  __device__ __forceinline__ int first_row() const { return warp_ % 4 * kWarpRows; }

  __device__ __forceinline__ bool is_mine(Notice notice) const { return notice.is_for(member()); }

  // The shuffle shows the compiler that the warp's branches, and so its descriptors, are uniform.
  __device__ __forceinline__ Notice wait_for_slot() {
    storage_.ring.wait_until_filled(at_);
    return {__shfl_sync(~0U, storage_.notices[at_.stage].bits, 0)};
  }

  __device__ __forceinline__ const Slot& slot() const { return storage_.slots[at_.stage]; }

  // Every lane arrives, which is free on an H100. Racecheck cannot follow one arrival a warp.
  __device__ __forceinline__ void release_slot() {
    storage_.ring.freed[at_.stage].arrive();
    at_.advance();
  }

  // Where a thread's 16 columns of its first row start within a warp's rows of a slab. The swizzle
  // puts their second half at this offset XOR 16.
  __device__ __forceinline__ static uint32_t thread_offset() {
    return gpu::swizzled_offset(kWarpRows, lane() / 4, lane() % 4 * 2);
  }

  template <class Tile>
  __device__ __forceinline__ BlockPair read_blocks(const Tile& tile, int column) const {
    const uint32_t address = tile.address(first_row(), column) + thread_offset();
    BlockPair blocks;
#pragma unroll
    for (int row = 0; row < 2; ++row) {
      const uint32_t down = row * 8 * gpu::kSlabRowBytes;
      gpu::set_words(blocks.words[row], ptx::load_shared_16(address + down),
                     ptx::load_shared_16((address ^ gpu::kChunkBytes) + down));
    }
    return blocks;
  }

  // Sends the warp's 16 rows of a tile on their way, through its two staging tiles in turn.
  __device__ __forceinline__ void write_blocks(const CUtensorMap& map, int column,
                                               const BlockPair& blocks) {
    if (ptx::elect_one()) cuda::ptx::cp_async_bulk_wait_group_read(cuda::ptx::n32_t<1>{});
    __syncwarp();
    const uint32_t staging = storage_.staging[warp_][staging_turn_].address(0, 0);
    staging_turn_ ^= 1;
    const uint32_t address = staging + thread_offset();
#pragma unroll
    for (int row = 0; row < 2; ++row) {
      const uint32_t* words = blocks.words[row];
      const uint32_t down = row * 8 * gpu::kSlabRowBytes;
      ptx::store_shared_16(address + down, {words[0], words[1], words[2], words[3]});
      ptx::store_shared_16((address ^ gpu::kChunkBytes) + down,
                           {words[4], words[5], words[6], words[7]});
    }
    gpu::fence_async_proxy();
    __syncwarp();
    if (ptx::elect_one()) {
      ptx::store_box(map, {column, token_, head_, batch_}, staging, ptx::evict_first_policy());
      cuda::ptx::cp_async_bulk_commit_group();
    }
    __syncwarp();  // or ptxas takes the whole role for divergent
  }

  __device__ __forceinline__ Notice take_queries() {
    const auto pass_over = [this](int slots) {
#pragma unroll 1
      for (int i = 0; i < slots; ++i) {
        storage_.ring.wait_until_filled(at_);
        release_slot();
      }
    };
    pass_over(member());
    const Notice notice = wait_for_slot();
    if (is_mine(notice)) {
      const Unit unit = storage_.query_units[at_.stage];
      batch_ = __shfl_sync(~0U, unit.batch, 0);
      head_ = __shfl_sync(~0U, unit.head, 0);
      token_ = __shfl_sync(~0U, unit.token_tile, 0) * kTileSize + first_row();
#pragma unroll
      for (int half = 0; half < 2; ++half) {
        queries_[half] =
            storage_.query_quantizer.quantize<true>(read_blocks(slot().query, half * kTileSize));
      }
    }
    release_slot();
    pass_over(kItemUnits - 1 - member());
    return notice;
  }

  // Takes a key tile and the mask tiles after it. If the unit needs them, `scores` gets its scores,
  // and `meanwhile` runs under the product, while they are still the old ones.
  template <class Meanwhile>
  __device__ __forceinline__ Notice take_scores(BlockPair& scores, const Meanwhile& meanwhile) {
    namespace pair = gpu::pair;
    const Notice notice = wait_for_slot();
    if (is_mine(notice)) {
      float sums[kTileSize / 2];
      ptx::wgmma_fence();
      multiply_slab(sums, queries_[0], slot().key, 0, false);
      multiply_slab(sums, queries_[1], slot().key, kTileSize, true);
      ptx::wgmma_commit();
      meanwhile();
      ptx::wgmma_wait<0>();
      ptx::pin_registers(sums);
      const BlockPair products = scaled_sums(sums, 0, score_scale_);
      scores = make_blocks(
          [&](int row, int i) { return pair::multiply_by(products.words[row][i], kSoftmaxScale); });
    }
    release_slot();
#pragma unroll 1
    for (uint32_t left = notice.masks_to_follow(); left > 0; --left) {
      if (is_mine(wait_for_slot())) {
        const BlockPair mask = read_blocks(slot().mask, 0);
        scores = make_blocks(
            [&](int row, int i) { return pair::add(scores.words[row][i], mask.words[row][i]); });
      }
      release_slot();
    }
    return notice;
  }

  // Leaves the scores of the unit's last tile in `scores`.
  __device__ __forceinline__ void statistics_pass(BlockPair& scores, RowStatistics (&rows)[2]) {
    RunningStatistics running;
    bool has_scores = false;
    const auto add_previous = [&] {
      if (has_scores) running.add(scores);
      has_scores = true;
    };
    while (!take_scores(scores, add_previous).ends_pass()) {
    }
    add_previous();
    running.finish(rows);
  }

  __device__ __forceinline__ RowStatistics* stored_statistics() const {
    const Shape& shape = parameters_.shape();
    return parameters_.statistics +
           ((batch_ * shape.heads + head_) * shape.tokens + token_ + lane() / 4);
  }

  __device__ __forceinline__ void publish(const RowStatistics (&rows)[2]) const {
    if (lane() % 4 == 0) {
      stored_statistics()[0] = rows[0];
      stored_statistics()[8] = rows[1];
    }
    const float largest = warp_largest(
        fmaxf(probability(rows[0].maximum, rows[0]), probability(rows[1].maximum, rows[1])));
    __syncwarp();
    if (lane() == 0) {
      raise_to(&parameters_.control->largest_probability, largest);
      __threadfence();
      atomicAdd(&parameters_.control->warps_with_statistics, 1);
    }
    __syncwarp();
  }

  __device__ __forceinline__ void fetch(RowStatistics (&rows)[2]) const {
#pragma unroll
    for (int row = 0; row < 2; ++row) {
      const float2 stored = __ldcg(reinterpret_cast<const float2*>(stored_statistics() + 8 * row));
      rows[row] = {stored.x, stored.y};
    }
  }

  __device__ __forceinline__ void output_pass(BlockPair& scores, const RowStatistics (&rows)[2],
                                              bool has_unit) {
    float sums[kHeadSize / 2] = {};
    Notice notice;
    do {
      take_scores(scores, [] {});
      notice = wait_for_slot();
      if (is_mine(notice)) {
        // In place, or the old scores would hold 16 registers all round the loop.
        scores = probabilities(scores, rows);
        write_blocks(maps_.weights, notice.first_key(), scores);
        BlockPair quantized = storage_.weight_quantizer.quantize<false>(scores);
        pin(quantized);
        ptx::pin_registers(sums);
        ptx::wgmma_fence();
        multiply_slab(sums, quantized, slot().value, 0, true);
        ptx::wgmma_commit();
        ptx::wgmma_wait<0>();
        ptx::pin_registers(sums);
      }
      release_slot();
    } while (!notice.ends_pass());
    if (!has_unit) return;
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      write_blocks(maps_.output, half * kTileSize, scaled_sums(sums, half, storage_.output_scale));
    }
  }

  const Parameters& parameters_;
  const TensorMaps& maps_;
  AttentionStorage& storage_;
  const int warp_;
  gpu::RingPosition<kSlots> at_;
  int staging_turn_ = 0;
  uint32_t score_scale_;  // as a pair
  // The unit, and the first of this warp's tokens in it.
  int batch_ = 0;
  int head_ = 0;
  int token_ = 0;
  BlockPair queries_[2] = {};
};

}  // namespace warpmark::nvfp4
