// Gathers queries and keys into swizzled shared memory, for both MLA kernels. The copies are
// asynchronous and 16 bytes each: eight lanes cover 128 bytes of a row, so a warpgroup takes 16
// rows a pass.
#pragma once

#include <cuda_fp8.h>

#include <cstdint>
#include <type_traits>

#include "gpu/attention/prefetch_batch.cuh"
#include "gpu/half_types.cuh"
#include "gpu/pipeline.cuh"
#include "gpu/ptx/async_copy.cuh"
#include "gpu/ptx/named_barrier.cuh"
#include "gpu/swizzled_tile.cuh"
#include "ops/mla/params.hpp"
#include "ops/mla/rows.cuh"

namespace warpmark::mla {

inline constexpr int kWarpgroupThreads = 128;
inline constexpr int kPassRows = 16;
inline constexpr int kPassBytes = kPassRows * gpu::kSlabRowBytes;

__device__ __forceinline__ uint32_t thread_in_group() {
  return threadIdx.x % kWarpgroupThreads;
}
__device__ __forceinline__ uint32_t row_in_pass() {
  return thread_in_group() / 8;
}
__device__ __forceinline__ uint32_t byte_in_line() {
  return threadIdx.x % 8 * gpu::kChunkBytes;
}

// Copies this thread's part of a row's columns from kFirstColumn on, or else zeros.
template <class Tile, int kFirstColumn>
__device__ __forceinline__ void copy_row(uint32_t destination, const std::byte* latent,
                                         const std::byte* rope, bool exists) {
#pragma unroll
  for (int slab = 0; slab < Tile::kColumns / Tile::kSlabColumns; ++slab) {
    const int column = kFirstColumn + slab * Tile::kSlabColumns;
    ptx::copy_async_16_or_zero(destination + slab * Tile::kSlabBytes,
                               column < kLatentWidth ? latent + 2 * column : rope, exists);
  }
}

// A warpgroup copies the tile's width of `rows` query rows, from kFirstColumn on.
template <int kFirstColumn, class Tile>
__device__ __forceinline__ void copy_queries(const Params& params, int first_row, int rows,
                                             Tile& tile) {
  const uint32_t destination = tile.address(row_in_pass(), byte_in_line() / 2);
#pragma unroll 1
  for (int pass = 0; pass < Tile::kRows / kPassRows; ++pass) {
    const auto [token, head, exists] =
        query_row(params, first_row, rows, pass * kPassRows + row_in_pass());
    copy_row<Tile, kFirstColumn>(destination + pass * kPassBytes,
                                 params.query_latent.row(token, head, byte_in_line()),
                                 params.query_rope.row(token, head, byte_in_line()), exists);
  }
}

// A kernel's first act; see gpu::prefetch_batch().
template <class Cache>
__device__ __forceinline__ void prefetch(const Params& params, uint32_t thread,
                                         gpu::PrefetchSink& sink) {
  gpu::prefetch_batch(params.batch.table, params.guess, thread, sink, [&](int page, int slot) {
    const std::byte* latent = params.cache_latent.row(page, slot);
#pragma unroll
    for (int byte = 0; byte < kLatentWidth * sizeof(Cache); byte += gpu::kSlabRowBytes)
      ptx::prefetch_to_l2(latent + byte);
    ptx::prefetch_to_l2(params.cache_rope.row(page, slot));
  });
}

// Another warpgroup sets up the barriers while the loader finds its first item. Then both call
// this.
inline constexpr int kSetupBarrier = 15;
__device__ __forceinline__ void meet_after_setup() {
  ptx::barrier_meet(kSetupBarrier, 2 * kWarpgroupThreads);
}

template <class Tiling>
using KeyTile = gpu::SwizzledTile<Tiling::kStepKeys, kKeyWidth>;

struct LoaderConfig {
  int stages;
  // wgmma reads whole stages. Otherwise the passes past a step's last key are left as they are.
  bool feeds_wgmma;
  int widen_lag;  // steps between requesting FP8 keys and widening them
};

// A warpgroup that fills a ring with keys, a stage a step. Each of its threads arrives once on a
// stage's `filled`, for all its copies so far.
template <class Element, class Cache, class Tiling, LoaderConfig kConfig>
class KeyLoader {
 public:
  using Tile = KeyTile<Tiling>;
  using Pipeline = gpu::Pipeline<kConfig.stages>;
  using Position = typename Pipeline::Position;

  __device__ __forceinline__ KeyLoader(const Params& params, Tile* stages, Pipeline& pipeline)
      : params_(params), stages_(stages), pipeline_(pipeline) {}

  // Asks for an item's first pages. Other work can follow while they travel.
  __device__ __forceinline__ void begin(const gpu::WorkItem& item) {
    read_pages(item, item.key_begin, pages_);
  }

  // Calls under_way() once the first step is requested.
  template <class UnderWay>
  __device__ __forceinline__ void load(const gpu::WorkItem& item, UnderWay under_way) {
    if constexpr (kWidens) {
      load_and_widen(item, under_way);
    } else {
      int key = item.key_begin;
#pragma unroll 1
      do {
        copy_step(item, key);
        finish_stage();
        if (key == item.key_begin) under_way();
        key += Tiling::kStepKeys;
      } while (key < item.key_end);
    }
  }

  // These two pass a stage of something else through the ring.
  __device__ __forceinline__ Tile& begin_stage() {
    pipeline_.wait_until_free(at_);
    return stages_[at_.stage];
  }

  __device__ __forceinline__ void finish_stage() {
    pipeline_.filled[at_.stage].arrive_after_copies();
    at_.advance();
  }

 private:
  static constexpr bool kWidens = std::is_same_v<Cache, __nv_fp8_e4m3>;
  static constexpr int kPasses = Tiling::kStepKeys / kPassRows;
  static constexpr int kFp8Lines = kLatentWidth / gpu::kSlabRowBytes;
  static constexpr int kFp8LineStride = 2 * Tile::kSlabBytes;  // a line widens to two slabs

  __device__ __forceinline__ void read_pages(const gpu::WorkItem& item, int first_key,
                                             int (&pages)[kPasses]) const {
#pragma unroll
    for (int pass = 0; pass < kPasses; ++pass) {
      const int key = first_key + pass * kPassRows + row_in_pass();
      const int32_t* entry = params_.batch.table.entry_of(item.first_entry, key);
      ptx::compute_now(entry);  // outside the condition, whose loads then go out together
      pages[pass] = key < item.key_end ? __ldca(entry) : 0;
    }
  }

  __device__ __forceinline__ static bool skips(const gpu::WorkItem& item, int first_key, int pass) {
    return !kConfig.feeds_wgmma && pass > 0 && first_key + pass * kPassRows >= item.key_end;
  }

  // Rows past the last key become 0, because a weight of 0 would not hide a NaN.
  __device__ __forceinline__ void copy_step(const gpu::WorkItem& item, int first_key) {
    int next_pages[kPasses];
    read_pages(item, first_key + Tiling::kStepKeys, next_pages);
    const uint32_t destination = my_address(begin_stage());
#pragma unroll
    for (int pass = 0; pass < kPasses; ++pass) {
      if (skips(item, first_key, pass)) break;
      const int key = first_key + pass * kPassRows + row_in_pass();
      const int slot = params_.batch.table.slot_of(key);
      const std::byte* latent = params_.cache_latent.row(pages_[pass], slot, byte_in_line());
      const std::byte* rope = params_.cache_rope.row(pages_[pass], slot, byte_in_line());
      if constexpr (kWidens) {
        copy_fp8_row(destination + pass * kPassBytes, latent, rope, key < item.key_end);
      } else {
        copy_row<Tile, 0>(destination + pass * kPassBytes, latent, rope, key < item.key_end);
      }
    }
#pragma unroll
    for (int pass = 0; pass < kPasses; ++pass) pages_[pass] = next_pages[pass];
  }

  // Where this thread's first 16 bytes of a stage go. FP8 lands in half of the 32 bytes that it
  // will widen to, so that no thread touches another's. Lanes 4 apart would share banks, so they
  // take different halves.
  __device__ __forceinline__ static uint32_t my_address(const Tile& stage) {
    const uint32_t column = byte_in_line() / sizeof(Cache);
    return stage.address(row_in_pass(), kWidens && takes_upper_half() ? column + 8 : column);
  }

  __device__ __forceinline__ static bool takes_upper_half() { return threadIdx.x % 8 >= 4; }
  __device__ __forceinline__ static bool has_fp8_rope() { return byte_in_line() < kRopeWidth; }

  __device__ __forceinline__ static void copy_fp8_row(uint32_t destination, const std::byte* latent,
                                                      const std::byte* rope, bool exists) {
#pragma unroll
    for (int line = 0; line < kFp8Lines; ++line) {
      ptx::copy_async_16_or_zero(destination + line * kFp8LineStride,
                                 latent + line * gpu::kSlabRowBytes, exists);
    }
    if (has_fp8_rope())
      ptx::copy_async_16_or_zero(destination + kFp8Lines * kFp8LineStride, rope, exists);
  }

  // Widens each stage widen_lag steps after requesting it, so that copies stay in flight.
  template <class UnderWay>
  __device__ __forceinline__ void load_and_widen(const gpu::WorkItem& item, UnderWay under_way) {
    Position widened = at_;
    const int steps = Tiling::steps(item);
#pragma unroll 1
    for (int step = 0; step < steps + kConfig.widen_lag; ++step) {
      if (step < steps) {
        copy_step(item, item.key_begin + step * Tiling::kStepKeys);
        at_.advance();
        if (step == 0) under_way();
      }
      ptx::commit_copies();
      if (step < kConfig.widen_lag) continue;
      ptx::wait_copies<kConfig.widen_lag>();
      const int first_key = item.key_begin + (step - kConfig.widen_lag) * Tiling::kStepKeys;
#pragma unroll 1
      for (int pass = 0; pass < kPasses && !skips(item, first_key, pass); ++pass) {
        widen_row(my_address(stages_[widened.stage]) + pass * kPassBytes);
      }
      if (kConfig.feeds_wgmma) gpu::fence_async_proxy();
      pipeline_.filled[widened.stage].arrive();
      widened.advance();
    }
  }

  // Exact for the latent part, whose scale is applied to scores and outputs instead.
  __device__ __forceinline__ void widen_row(uint32_t address) const {
    uint4 codes = ptx::load_shared_16(address);
#pragma unroll
    for (int line = 0; line < kFp8Lines; ++line, address += kFp8LineStride) {
      const uint4 current = codes;
      if (line + 1 < kFp8Lines || has_fp8_rope())
        codes = ptx::load_shared_16(address + kFp8LineStride);
      store_widened(address, current, 1.0F);
    }
    if (has_fp8_rope()) store_widened(address, codes, params_.rope_scale);
  }

  __device__ __forceinline__ static void store_widened(uint32_t address, uint4 codes, float scale) {
    const auto pair = [&](uint32_t two_codes) {
      const float2 values = __half22float2(__nv_cvt_fp8x2_to_halfraw2(two_codes, __NV_E4M3));
      return gpu::pack_pair<Element>(values.x * scale, values.y * scale);
    };
    const auto eight = [&](uint32_t low, uint32_t high) {
      return uint4{pair(low), pair(low >> 16), pair(high), pair(high >> 16)};
    };
    if (takes_upper_half()) codes = {codes.z, codes.w, codes.x, codes.y};
    ptx::store_shared_16(address, eight(codes.x, codes.y));
    ptx::store_shared_16(address ^ gpu::kChunkBytes, eight(codes.z, codes.w));
  }

  const Params& params_;
  Tile* stages_;
  Pipeline& pipeline_;
  Position at_;
  int pages_[kPasses];  // of the next step
};

}  // namespace warpmark::mla
