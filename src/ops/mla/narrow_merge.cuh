// The three ways in which the narrow kernel's mixers merge results over different keys:
//   in a cluster      each CTA sends every row to its owner, through shared memory;
//   across the card   a few tiles' pieces are posted to CTAs that do nothing but collect them;
//   whoever is last   pieces that the schedule split off are counted, and the last one merges.
#pragma once

#include <cstdint>

#include "gpu/attention/merge.cuh"
#include "gpu/attention/posted_rows.cuh"
#include "gpu/cluster.cuh"
#include "gpu/ptx/named_barrier.cuh"
#include "ops/mla/narrow_attention.cuh"
#include "ops/mla/rows.cuh"

namespace warpmark::mla::narrow {

inline constexpr int kMixerBarrier = 1;

__device__ __forceinline__ void sync_mixers() {
  ptx::barrier_sync(kMixerBarrier, kMixerThreads);
}

// A row of the grid is a team, which takes one item at a time.
__device__ __forceinline__ int rank() {
  return blockIdx.x;
}
__device__ __forceinline__ int worker() {
  return blockIdx.y;
}

// The rows that this CTA owns, from every CTA of the cluster. Row r belongs to rank r % size, and
// the copy from rank s lies at r - r % size + s.
struct Inbox {
  static constexpr int kSlots = 20;  // clusters of 5 need the most
  uint4 values[kSlots][kOutputChunks];
  float lse[kSlots];
  gpu::Mbarrier filled;
  gpu::Mbarrier peers_emptied;
  bool finished_last;
};

// Merges element `index`, of kWords words, of kCount slots from `first`.
template <class T, int kCount, int kWords>
__device__ __forceinline__ gpu::PartialRow<kWords> merge_slots(const Inbox& inbox, int first,
                                                               uint32_t index) {
  using Piece = gpu::PartialRow<kWords>;
  gpu::Merger<T, kWords> merger;
  merger.template add<kCount>(0, kCount, [&](int i) {
    return Piece{reinterpret_cast<const typename Piece::Values*>(inbox.values[first + i])[index],
                 inbox.lse[first + i]};
  });
  return merger.result();
}

// Calls body(row, index) for every kWords words of the rows that this CTA owns.
template <int kWords, class Body>
__device__ __forceinline__ void for_my_rows(int rows, int cluster_size, Body body) {
  constexpr int kRowThreads = kOutputChunks * 4 / kWords;
  // Or the addresses for every cluster size would be kept in registers through the keys.
  uint32_t thread = threadIdx.x;
  ptx::compute_now(thread);
#pragma unroll 1
  for (int row = rank() + thread / kRowThreads * cluster_size; row < rows;
       row += kMixerThreads / kRowThreads * cluster_size) {
    body(row, thread % kRowThreads);
  }
}

// Each size has its own code, as tests for missing sources would double the time. A large cluster
// leaves a CTA few rows, so its threads take fewer columns each.
template <class T, size_t kIndex = 0>
__device__ __forceinline__ void merge_inbox(const Params& params, const gpu::WorkItem& item,
                                            Inbox& inbox, uint32_t parity) {
  constexpr int kSize = std::get<kIndex>(kClusterSizes);
  constexpr int kWords = kSize >= 8 ? 2 : 4;
  static_assert(round_up(kRows, kSize) <= Inbox::kSlots);
  if (params.team_size.value() == kSize) {
    for_my_rows<kWords>(item.rows, kSize, [&](int row, uint32_t index) {
      RowTarget target = item_row<Tiling>(params, item, worker(), row);
      ptx::compute_now(target.values);
      ptx::compute_now(target.lse);
      inbox.filled.wait(parity);
      store_merged(target, index, merge_slots<T, kSize, kWords>(inbox, row - rank(), index));
    });
  } else if constexpr (kSize < kLargestCluster) {
    merge_inbox<T, kIndex + 1>(params, item, inbox, parity);
  }
}

// A collector's share is half a row. Each warp merges every eighth piece, and then they combine.
template <class T>
__device__ __forceinline__ void collect_posts(const Params& params, const gpu::WorkItem& item,
                                              int share, Inbox& inbox) {
  constexpr int kHalfChunks = kOutputChunks / 2;
  constexpr int kWarpPieces = kMostPosters / kMixerWarps;
  static_assert(kHalfChunks == 32);
  const int warp = threadIdx.x / 32;
  const int pieces = (params.team_size.value() - warp + kMixerWarps - 1) / kMixerWarps;
  Posts& posts = params.scratch->posts[worker()][share];
  auto* values = reinterpret_cast<uint4*>(posts.values[warp]) + lane();
  uint32_t* lse = &posts.lse[warp * kWarpPieces];
  const RowTarget target = final_row(params, item, share / 2);

  const gpu::PartialRow<4> mine =
      gpu::collect<T, kWarpPieces>(pieces, values, kMixerWarps * kHalfChunks, lse);
  inbox.values[warp][lane()] = bit_cast<uint4>(mine.values);
  if (lane() == 0) inbox.lse[warp] = mine.lse;
  sync_mixers();
  if (threadIdx.x < 4 * kHalfChunks) {
    store_merged(target, share % 2 * 4 * kHalfChunks + threadIdx.x,
                 merge_slots<T, kMixerWarps, 1>(inbox, 0, threadIdx.x));
  }
  gpu::clear_posts(pieces, values, kMixerWarps * kHalfChunks, lse);
}

// Where collect_posts() looks for this CTA's piece.
__device__ __forceinline__ uint4* post_place(const Params& params, int row, int chunk) {
  Posts& posts = params.scratch->posts[worker()][2 * row + chunk / 32];
  return reinterpret_cast<uint4*>(posts.values[rank()]) + chunk % 32;
}

__device__ __forceinline__ uint32_t* lse_post_place(const Params& params, int row, int half) {
  const int index = rank() % kMixerWarps * (kMostPosters / kMixerWarps) + rank() / kMixerWarps;
  return &params.scratch->posts[worker()][2 * row + half].lse[index];
}

// Counts this CTA's stores as done. Returns whether it was the last of `expected` to do so.
__device__ __forceinline__ bool finishes_last(int& counter, int expected, Inbox& inbox) {
  sync_mixers();
  if (expected == 1) return true;
  if (threadIdx.x == 0) {
    const int before =
        __nv_atomic_fetch_add(&counter, 1, __NV_ATOMIC_ACQ_REL, __NV_THREAD_SCOPE_DEVICE);
    inbox.finished_last = before == expected - 1;
    if (inbox.finished_last) counter = 0;
  }
  sync_mixers();
  return inbox.finished_last;
}

// Whoever finishes last in a group of kFanIn pieces merges them, and the last of those merges the
// groups. One SM would need 17 us to read 132 pieces.
template <class T>
__device__ __forceinline__ void merge_if_last(const Params& params, const gpu::WorkItem& item,
                                              Inbox& inbox) {
  constexpr int kFanIn = 12;
  static_assert(kFanIn * kFanIn >= kMostCtas);
  const int size = params.team_size.value();
  const int leader = worker() - item.piece;
  const int groups = ceil_div(item.pieces, kFanIn);
#pragma unroll 1
  for (int level = 0; level < (groups > 1 ? 2 : 1); ++level) {
    const int first = level == 0 ? item.piece / kFanIn * kFanIn : 0;
    const int count = level == 0 ? min(kFanIn, item.pieces - first) : groups;
    int& counter = params.scratch->pieces_done[level][(leader + first) * size + rank()];
    if (!finishes_last(counter, count, inbox)) return;
    for_my_rows<4>(item.rows, size, [&](int row, int chunk) {
      // A group's result lies beyond the slots of all the pieces.
      const auto source = [&](int index) {
        return partial_row<Tiling>(params, leader + level * kMostCtas,
                                   level == 0 ? first + index : index * kFanIn, row);
      };
      const RowTarget target = level == 0 && groups > 1
                                   ? partial_row<Tiling>(params, leader + kMostCtas, first, row)
                                   : final_row(params, item, row);
      store_merged(target, chunk, merge_partials<T, kFanIn / 2>(count, chunk, source));
    });
  }
}

}  // namespace warpmark::mla::narrow
