// What the MLA kernels are given, and where they put their results.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

#include "gpu/attention/batch.hpp"
#include "gpu/attention/guess.hpp"
#include "gpu/attention/split_schedule.hpp"
#include "gpu/attention/strided_rows.hpp"
#include "gpu/attention/work_item.hpp"
#include "gpu/fast_divisor.hpp"

namespace warpmark::mla {

inline constexpr int kLatentWidth = 512;
inline constexpr int kRopeWidth = 64;
inline constexpr int kKeyWidth = kLatentWidth + kRopeWidth;
inline constexpr int kOutputChunks = kLatentWidth / 8;  // of 16 bytes, in a row

using NarrowTiling = gpu::Tiling<16, 32>;
using WideTiling = gpu::Tiling<64, 48>;

inline constexpr int kMostCtas = 144;  // the SMs of a whole GH100
inline constexpr int kLargestCluster = 16;
inline constexpr std::array kClusterSizes = {2, 3, 4, 5, 6, 8, kLargestCluster};

// The CTAs of the narrow kernel that share a tile's keys.
enum class Team { kAlone, kCluster, kCard };

// A team across the card has CTAs that post pieces, and a collector for each half row.
inline constexpr int kMostPostedTiles = 2;
inline constexpr int kMostPosters = 64;
inline constexpr int kCollectors = 2 * NarrowTiling::kTileRows;

struct alignas(256) Posts {
  uint16_t values[kMostPosters][kLatentWidth / 2];
  uint32_t lse[kMostPosters];
};

// The workspace. Counters and posts are zero between calls; the rest is written before it is read.
struct Scratch {
  static constexpr int kPartialRows = 2 * kMostCtas * WideTiling::kTileRows;

  int tickets_drawn;
  int pieces_done[2][kMostCtas];  // by level of the merge, and the CTA with the first piece
  Posts posts[kMostPostedTiles][kCollectors];
  gpu::WorkItem first_pieces[kMostCtas];  // by CTA, for the merge kernel; `rows` is 0 for none
  float partial_lse[kPartialRows];
  alignas(256) uint16_t partial_rows[kPartialRows][kLatentWidth];
};

struct Params {
  gpu::Guess guess;
  gpu::Batch batch;
  gpu::SplitRule split;
  gpu::FastDivisor team_size;
  int first_band = 0;      // of the wide kernel's queue
  int stagger_clocks = 0;  // between the starts of its neighbouring workers
  int heads = 0;
  int block_heads = 16;  // how many of each 16 rows of a token are heads; the rest are padding
  gpu::StridedRows query_latent;
  gpu::StridedRows query_rope;
  gpu::StridedRows cache_latent;
  gpu::StridedRows cache_rope;
  gpu::StridedRows output;
  gpu::StridedRows lse;  // optional
  Scratch* scratch = nullptr;
  float score_scale = 1;   // sm_scale * log2(e) * the latent cache's scale
  float output_scale = 1;  // the latent cache's scale
  float rope_scale = 1;    // the rope cache's scale over the latent cache's
};

}  // namespace warpmark::mla
