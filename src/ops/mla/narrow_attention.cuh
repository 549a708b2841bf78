// The arithmetic of the narrow kernel: 16 query rows against 32 keys a step, on mma.sync. Each
// phase waits mostly on its own latencies, so three groups of warps work on different steps at
// once.
//   scorers   four warps each take a quarter of the 576 columns, with Q in registers;
//   weighers  four warps each add up the quarters of four rows, and do their softmax;
//   mixers    eight warps each take the weights and 64 of the 512 output columns.
#pragma once

#include <cstdint>

#include "gpu/accumulator_store.cuh"
#include "gpu/attention/softmax.cuh"
#include "gpu/ptx/address_math.cuh"
#include "gpu/ptx/mma.cuh"
#include "ops/mla/loader.cuh"

namespace warpmark::mla::narrow {

using Tiling = NarrowTiling;
inline constexpr int kRows = Tiling::kTileRows;
inline constexpr int kStepKeys = Tiling::kStepKeys;
inline constexpr int kScorerWarps = 4;
inline constexpr int kMixerWarps = 8;
inline constexpr int kMixerThreads = 32 * kMixerWarps;  // the first of the CTA

using QueryTile = gpu::SwizzledTile<kRows, kKeyWidth>;
using Keys = KeyTile<Tiling>;

__device__ __forceinline__ uint32_t lane() {
  return threadIdx.x % 32;
}

// One step's scores, from the scorers to the weighers, as accumulator fragments: two keys of rows r
// and r + 8.
struct alignas(256) ScoreParts {
  float4 parts[kScorerWarps][kRows / 2][kStepKeys / 2];

  // The byte offset of a fragment. Odd rows are shifted, against bank conflicts.
  __device__ __forceinline__ static uint32_t offset(uint32_t part, uint32_t row,
                                                    uint32_t key_pair) {
    return ((part * kRows / 2 + row) * kStepKeys / 2 + (key_pair ^ row % 2 * 4)) * sizeof(float4);
  }
};

// One step's softmax, from the weighers to the mixers.
struct Handover {
  struct alignas(16) RowPair {
    float2 rescales;
    float2 maxima;
  };

  uint32_t weights[kRows][kStepKeys / 2 + 4];  // padded against bank conflicts
  RowPair rows[kRows / 2];
};

inline constexpr uint32_t kWeightRowBytes = sizeof(Handover::weights[0]);

// A thread's element of `base`, by an offset that it worked out beforehand.
template <class Value, class Struct>
__device__ __forceinline__ Value& at_offset(Struct& base, uint32_t offset) {
  return *reinterpret_cast<Value*>(reinterpret_cast<std::byte*>(&base) + offset);
}

// In all three classes, a step's `keys` counts those of the step and all later ones.
template <class T>
class Scorer {
 public:
  __device__ __forceinline__ void begin_item(const QueryTile& queries) {
    const uint32_t first = queries.fragment_address(0, 16 * warp(), lane());
#pragma unroll
    for (int slab = 0; slab < kSlabs; ++slab) {
      ptx::load_matrices(queries_[slab], first + slab * QueryTile::kSlabBytes);
    }
  }

  __device__ __forceinline__ void step(const Keys& tile, int keys, ScoreParts& scores) const {
    const uint32_t first = ptx::shared_address(&tile) + key_offset_;
    if (keys > 16) {
      multiply<2>(first, scores);
    } else {
      multiply<1>(first, scores);
    }
  }

 private:
  static constexpr int kSlabs = kKeyWidth / Keys::kSlabColumns;

  __device__ __forceinline__ static uint32_t warp() { return thread_in_group() / 32; }

  template <int kBlocks>
  __device__ __forceinline__ void multiply(uint32_t first, ScoreParts& scores) const {
    // A product waits for the one before it in its chain, so there are always four chains.
    constexpr int kChains = 2 / kBlocks;
    float sums[kChains][2 * kBlocks][4] = {};
#pragma unroll
    for (int slab = 0; slab < kSlabs; ++slab) {
#pragma unroll
      for (int block = 0; block < kBlocks; ++block) {
        uint32_t keys[4];
        ptx::load_matrices(keys, first + slab * Keys::kSlabBytes + block * kPassBytes);
        ptx::mma_16x8x16<T>(sums[slab % kChains][2 * block], queries_[slab], keys[0], keys[1]);
        ptx::mma_16x8x16<T>(sums[slab % kChains][2 * block + 1], queries_[slab], keys[2], keys[3]);
      }
    }
#pragma unroll
    for (int i = 0; i < 2 * kBlocks; ++i) {
      const auto total = [&](int j) {
        return kChains == 1 ? sums[0][i][j] : sums[0][i][j] + sums[kChains - 1][i][j];
      };
      at_offset<float4>(scores, part_offset_ ^ ScoreParts::offset(0, 0, 4 * i)) = {
          total(0), total(1), total(2), total(3)};
    }
  }

  const uint32_t key_offset_ =
      ptx::kept(Keys::block_offset(0, 16 * warp(), Keys::row_pair_offset(lane())));
  const uint32_t part_offset_ = ptx::kept(ScoreParts::offset(warp(), lane() / 4, lane() % 4));
  uint32_t queries_[kSlabs][4];
};

// A thread has two keys of rows r and r + 8.
template <class T>
class Weigher {
 public:
  __device__ __forceinline__ explicit Weigher(float scale) : scale_(ptx::kept(scale)) {}

  __device__ __forceinline__ void begin_item() { maxima_ = {-INFINITY, -INFINITY}; }

  __device__ __forceinline__ void step(ScoreParts& parts, int keys, Handover& handover) {
    const float4 scores = add_up(parts, keys);
    const float2 old = maxima_;
    raise_maxima({fmaxf(scores.x, scores.y), fmaxf(scores.z, scores.w)});
    at_offset<uint32_t>(handover.weights[0], weight_offset_) =
        weights(scores.x, scores.y, maxima_.x);
    at_offset<uint32_t>(handover.weights[8], weight_offset_) =
        weights(scores.z, scores.w, maxima_.y);
    const float2 rescales = {gpu::rescale_factor(old.x, maxima_.x),
                             gpu::rescale_factor(old.y, maxima_.y)};
    if (first_key_ == 0) handover.rows[row_] = {rescales, maxima_};
  }

 private:
  __device__ __forceinline__ float4 add_up(ScoreParts& scores, int keys) const {
    float4 parts[kScorerWarps];
#pragma unroll
    for (int i = 0; i < kScorerWarps; ++i)
      parts[i] = at_offset<float4>(scores.parts[i], part_offset_);
    const auto total = [&](float float4::* member, int key) {
      const float sum =
          (parts[0].*member + parts[1].*member) + (parts[2].*member + parts[3].*member);
      return first_key_ + key < keys ? __fmul_rn(sum, scale_) : -INFINITY;
    };
    return {total(&float4::x, 0), total(&float4::y, 1), total(&float4::z, 0), total(&float4::w, 1)};
  }

  __device__ __forceinline__ void raise_maxima(float2 largest) {
    if (!__any_sync(~0U,
                    gpu::outgrows(maxima_.x, largest.x) || gpu::outgrows(maxima_.y, largest.y)))
      return;
#pragma unroll
    for (int distance = 1; distance < 16; distance *= 2) {
      largest = {fmaxf(largest.x, __shfl_xor_sync(~0U, largest.x, distance)),
                 fmaxf(largest.y, __shfl_xor_sync(~0U, largest.y, distance))};
    }
    maxima_ = {gpu::next_maximum(maxima_.x, largest.x), gpu::next_maximum(maxima_.y, largest.y)};
  }

  __device__ __forceinline__ static uint32_t weights(float first, float second, float maximum) {
    const float origin = gpu::softmax_origin(maximum);
    return gpu::pack_pair<T>(ptx::exp2_approx(first - origin), ptx::exp2_approx(second - origin));
  }

  const float scale_;
  const uint32_t row_ = ptx::kept(thread_in_group() / 16);
  const int first_key_ = ptx::kept(threadIdx.x % 16 * 2);
  const uint32_t part_offset_ = ptx::kept(ScoreParts::offset(0, row_, first_key_ / 2));
  const uint32_t weight_offset_ = ptx::kept(row_ * kWeightRowBytes + 2 * first_key_);
  float2 maxima_;
};

// Lives for one item.
template <class T>
class Mixer {
 public:
  __device__ __forceinline__ void step(const Keys& tile, int keys, const Handover& handover) {
    const Handover::RowPair rows = handover.rows[row_];
    maxima_ = rows.maxima;
    if (keys > 16) {
      accumulate<2>(tile, handover, rows.rescales);
    } else {
      accumulate<1>(tile, handover, rows.rescales);
    }
  }

  // Calls store(turn, chunk) as gpu::store_accumulator does. No other warp reads this warp's
  // columns of the last step's tile any more, so the rows are staged there.
  template <class Store>
  __device__ __forceinline__ void store_output(const Keys& last_tile, float output_scale,
                                               Store store) {
    const float2 scales = {gpu::normaliser(sums_[0]) * output_scale,
                           gpu::normaliser(sums_[2]) * output_scale};
    const uint32_t staging = ptx::shared_address(&last_tile) + warp() * Keys::kSlabBytes;
    gpu::store_accumulator<T>(output_, scales, staging,
                              [&](int turn, int /*slab*/, uint4 chunk) { store(turn, chunk); });
  }

  // Two lanes of each warp report a row each.
  __device__ __forceinline__ static bool has_log_sum() { return lane() / 2 == 2 * warp(); }
  __device__ __forceinline__ static uint32_t log_sum_row() { return warp() + lane() % 2 * 8; }

  __device__ __forceinline__ float log_sum() const {
    const bool upper = lane() % 2 == 1;
    return gpu::log_sum_exp(upper ? maxima_.y : maxima_.x, upper ? sums_[2] : sums_[0]);
  }

 private:
  __device__ __forceinline__ static uint32_t warp() { return threadIdx.x / 32; }

  template <int kBlocks>
  __device__ __forceinline__ void accumulate(const Keys& tile, const Handover& handover,
                                             float2 rescales) {
    constexpr uint32_t kOnes = gpu::kIsBfloat16<T> ? 0x3F803F80 : 0x3C003C00;
    const uint32_t first = ptx::shared_address(&tile) + value_offset_;
    uint32_t weights[kBlocks][4];
    uint32_t values[kBlocks][4][4];
#pragma unroll
    for (int block = 0; block < kBlocks; ++block) {
      ptx::load_matrices(weights[block],
                         ptx::shared_address(&handover.weights[0][8 * block]) + weight_offset_);
#pragma unroll
      for (int i = 0; i < 4; ++i) {
        ptx::load_matrices_transposed(values[block][i],
                                      Keys::block_offset(16 * block, 16 * i, first));
      }
    }
    gpu::scale_rows(output_, rescales);
    gpu::scale_rows(sums_, rescales);
    auto& columns = reinterpret_cast<float(&)[8][4]>(output_);
#pragma unroll
    for (int block = 0; block < kBlocks; ++block) {
      // A product with ones gives every warp the sums of the weights as they were rounded.
      ptx::mma_16x8x16<T>(sums_, weights[block], kOnes, kOnes);
#pragma unroll
      for (int i = 0; i < 8; ++i) {
        const uint32_t(&pair)[4] = values[block][i / 2];
        ptx::mma_16x8x16<T>(columns[i], weights[block], pair[i % 2 * 2], pair[i % 2 * 2 + 1]);
      }
    }
  }

  const uint32_t value_offset_ =
      ptx::kept(warp() * Keys::kSlabBytes + Keys::fragment_offset(lane()));
  const uint32_t weight_offset_ = ptx::kept(lane() % 16 * kWeightRowBytes + lane() / 16 * 16);
  const uint32_t row_ = ptx::kept(lane() / 4);
  float2 maxima_;
  float sums_[4] = {};
  float output_[32] = {};
};

}  // namespace warpmark::mla::narrow
