// What the MLA kernels are given, and where they put their results.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

#include "gpu/attention/batch.hpp"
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

// The workspace. The counters are zero between calls; the rest is written before it is read.
struct Scratch {
  static constexpr int kPartialRows = 2 * kMostCtas * WideTiling::kTileRows;

  int tickets_drawn;
  int pieces_done[2][kMostCtas];          // by level of the merge, and the CTA with the first piece
  gpu::WorkItem first_pieces[kMostCtas];  // by CTA, for the merge kernel; `rows` is 0 for none
  float partial_lse[kPartialRows];
  alignas(256) uint16_t partial_rows[kPartialRows][kLatentWidth];
};

// What a CTA fetches before it knows its work. CTA number i looks at the page table from entry
// i * entries_each.
struct Guess {
  float entries_each = 0;
  int keys = 0;  // from there, at most kMostGuessedKeys
};

inline constexpr int kMostGuessedKeys = 32;

struct Params {
  gpu::Batch batch;
  Guess guess;
  gpu::SplitRule split;
  gpu::FastDivisor cluster_size;
  int first_band = 0;  // of the wide kernel's queue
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
