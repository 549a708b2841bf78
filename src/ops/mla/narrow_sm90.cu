// MLA for few query rows: decode, and short prompts a token at a time. Bound by latency, then DRAM.
//
// A cluster takes one token's 16 heads, which are one row block of mma.sync, and its CTAs share out
// the keys. In a CTA one warpgroup fills a ring of four 32-key stages (loader.cuh), and scorers and
// mixers attend to them (narrow_attention.cuh). The loader also schedules. The
// scorers wait for `filled`, the mixers for the stage's handover barrier, and they alone release
// it. Then each CTA sends every row to its owner in the cluster, which merges it. If the schedule
// split the token's keys over clusters, the owners that finish last merge those pieces too.
//
// A lone warp runs a dependent instruction every 5 clocks or so, and a whole call may take 5000. So
// whatever does not need the keys is done while they travel.
#include <cstdint>

#include "gpu/attention/item_channel.cuh"
#include "gpu/attention/merge.cuh"
#include "gpu/attention/prefetch_batch.cuh"
#include "gpu/attention/split_schedule.hpp"
#include "gpu/attention/token_schedule.hpp"
#include "gpu/cluster.cuh"
#include "gpu/launch.cuh"
#include "gpu/ptx/dependent_launch.cuh"
#include "gpu/ptx/register_budget.cuh"
#include "ops/mla/kernels.hpp"
#include "ops/mla/loader.cuh"
#include "ops/mla/narrow_attention.cuh"
#include "ops/mla/rows.cuh"
#include "ops/mla/with_types.cuh"

namespace warpmark::mla {
namespace narrow {
namespace {

constexpr int kThreads = kMixerThreads + 2 * kWarpgroupThreads;
constexpr int kHandoverThreads = kMixerThreads + kWarpgroupThreads;
constexpr int kLoaderRegisters = 64;
constexpr int kScorerRegisters = 112;
constexpr int kMixerRegisters = 168;
constexpr LoaderConfig kLoader = {.stages = 4, .feeds_wgmma = false, .widen_lag = 2};

// The rows that this CTA owns, from every CTA of the cluster. Row r belongs to rank r % size, and
// the copy from rank s lies at r - r % size + s.
struct Inbox {
  static constexpr int kSlots = 20;  // clusters of 5 need the most
  uint4 values[kSlots][kOutputChunks];
  float lse[kSlots];
  gpu::Mbarrier filled;
  gpu::Mbarrier peers_emptied;
};

struct Shared {
  Keys stages[kLoader.stages];
  QueryTile queries;
  ScoreParts scores[2];
  Handover handovers[kLoader.stages];
  Inbox inbox;
  gpu::PrefetchSink sink;
  gpu::Pipeline<kLoader.stages> pipeline;
  gpu::ItemChannel items;
  int likely_rows[gpu::ItemChannel::kSlots];  // where the item after each is likely to start
  bool finished_last;
};

__device__ __forceinline__ int rank() {
  return blockIdx.x;
}
__device__ __forceinline__ int worker() {
  return blockIdx.y;
}

__device__ __forceinline__ gpu::TokenSchedule<Tiling> token_schedule(const Params& params) {
  return {params.batch, worker(), params.split.workers.value()};
}

// Only the loader runs the schedule, since other warps would compete with it for issue slots. It
// announces an item once it holds a stage for it, which shows that the fourth item back was read.
template <class Element, class Cache, bool kClustered>
__device__ __forceinline__ void load_items(const Params& params, Shared& shared) {
  static_assert(kLoader.stages <= gpu::ItemChannel::kSlots);
  const gpu::Batch& batch = params.batch;
  KeyLoader<Element, Cache, Tiling, kLoader> loader(params, shared.stages, shared.pipeline);
  gpu::TokenSchedule<Tiling> whole = token_schedule(params);
  const gpu::SplitSet set = gpu::choose_split_set<Tiling>(batch, params.split);
  gpu::SplitSchedule<Tiling> split(batch, params.split, set, worker());
  gpu::WorkItem item;
  uint32_t count = 0;
  for (; set.empty() ? whole.next(batch, item) : split.next(batch, params.split, worker(), item);
       ++count) {
    item.rows = params.block_heads;
    if constexpr (kClustered) {
      const gpu::FastDivisor& size = params.cluster_size;
      const int share = size.quotient(item.key_end - item.key_begin + size.value() - 1);
      const int begin = item.key_begin + rank() * share;
      gpu::keep_keys(item, begin, begin + share);
    }
    loader.begin(item);
    loader.load(item, [&] {
      if (thread_in_group() != 0) return;
      shared.likely_rows[count % gpu::ItemChannel::kSlots] = set.empty() ? whole.next_row() : -1;
      shared.items.announce(count, item);
    });
  }
  loader.begin_stage();
  if (thread_in_group() == 0) shared.items.announce(count, {});
}

// Unless keys get split, an item's queries are known without the offsets.
__device__ __forceinline__ void request_queries(const Params& params, int first_row,
                                                Shared& shared) {
  if (first_row >= 0) copy_queries<0>(params, first_row, params.block_heads, shared.queries);
  ptx::commit_copies();
}

// The queries from `requested_row` are on their way.
template <class T>
__device__ __forceinline__ void score_items(const Params& params, int requested_row,
                                            Shared& shared) {
  Scorer<T> scorer(params.score_scale);
  gpu::RingPosition<kLoader.stages> at;
  const auto take_queries = [&] {
    ptx::wait_copies<0>();
    sync_scorers();
    scorer.begin_item(shared.queries);
  };
  for (uint32_t count = 0;; ++count) {
    if (requested_row >= 0) take_queries();
    const gpu::WorkItem* item = shared.items.wait_for(count);
    if (item == nullptr) break;
    int keys = item->key_end - item->key_begin;
    const int likely_row = shared.likely_rows[count % gpu::ItemChannel::kSlots];
    if (item->first_row != requested_row) {
      sync_scorers();
      request_queries(params, item->first_row, shared);
      take_queries();
    }
#pragma unroll 1
    do {
      static_assert(kLoader.stages % 2 == 0);
      shared.pipeline.wait_until_filled(at);
      scorer.step(shared.stages[at.stage], keys, shared.scores[at.stage % 2],
                  shared.handovers[at.stage]);
      ptx::barrier_arrive(kFirstHandoverBarrier + at.stage, kHandoverThreads);
      at.advance();
      keys -= kStepKeys;
    } while (keys > 0);
    requested_row = likely_row;
    request_queries(params, requested_row, shared);
  }
}

// The mixers call body(row, index) for every kWords words of the rows that this CTA owns.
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

// A large cluster leaves a CTA few rows, so its threads take fewer columns each.
template <class T, int kSize>
__device__ __forceinline__ void merge_inbox(const Params& params, const gpu::WorkItem& item,
                                            Inbox& inbox, uint32_t parity) {
  static_assert(round_up(kRows, kSize) <= Inbox::kSlots);
  constexpr int kWords = kSize == 16 ? 1 : kSize == 8 ? 2 : 4;
  using Piece = gpu::PartialRow<kWords>;
  for_my_rows<kWords>(item.rows, kSize, [&](int row, uint32_t index) {
    RowTarget target = item_row<Tiling>(params, item, worker(), row);
    ptx::compute_now(target.values);
    ptx::compute_now(target.lse);
    const auto* values =
        reinterpret_cast<const typename Piece::Values*>(inbox.values[row - rank()]) + index;
    const float* lse = &inbox.lse[row - rank()];
    inbox.filled.wait(parity);
    gpu::Merger<T, kWords> merger;
    merger.template add<kSize>(0, kSize, [&](int source) {
      return Piece{values[source * kOutputChunks * 4 / kWords], lse[source]};
    });
    store_merged(target, index, merger.result());
  });
}

template <class T, size_t kIndex = 0>
__device__ __forceinline__ void merge_inbox_of_any_size(const Params& params,
                                                        const gpu::WorkItem& item, Inbox& inbox,
                                                        uint32_t parity) {
  constexpr int kSize = std::get<kIndex>(kClusterSizes);
  if (params.cluster_size.value() == kSize) {
    merge_inbox<T, kSize>(params, item, inbox, parity);
  } else if constexpr (kSize < kLargestCluster) {
    merge_inbox_of_any_size<T, kIndex + 1>(params, item, inbox, parity);
  }
}

// Counts this CTA's stores as done. Returns whether it was the last of `expected` to do so.
__device__ __forceinline__ bool finishes_last(int& counter, int expected, Shared& shared) {
  sync_mixers();
  if (expected == 1) return true;
  if (threadIdx.x == 0) {
    const int before =
        __nv_atomic_fetch_add(&counter, 1, __NV_ATOMIC_ACQ_REL, __NV_THREAD_SCOPE_DEVICE);
    shared.finished_last = before == expected - 1;
    if (shared.finished_last) counter = 0;
  }
  sync_mixers();
  return shared.finished_last;
}

// Whoever finishes last in a group of kFanIn pieces merges them, and the last of those merges the
// groups. One SM would need 17 us to read 132 pieces.
template <class T>
__device__ __forceinline__ void merge_if_last(const Params& params, const gpu::WorkItem& item,
                                              Shared& shared) {
  constexpr int kFanIn = 12;
  static_assert(kFanIn * kFanIn >= kMostCtas);
  const int size = params.cluster_size.value();
  const int leader = worker() - item.piece;
  const int groups = ceil_div(item.pieces, kFanIn);
#pragma unroll 1
  for (int level = 0; level < (groups > 1 ? 2 : 1); ++level) {
    const int first = level == 0 ? item.piece / kFanIn * kFanIn : 0;
    const int count = level == 0 ? min(kFanIn, item.pieces - first) : groups;
    int& counter = params.scratch->pieces_done[level][(leader + first) * size + rank()];
    if (!finishes_last(counter, count, shared)) return;
    for_my_rows<4>(item.rows, size, [&](int row, int chunk) {
      // A group's result lies beyond the slots of all the pieces.
      const auto source = [&](int index) {
        return partial_row<Tiling>(params, leader + level * kMostCtas,
                                   level == 0 ? first + index : index * kFanIn, row);
      };
      const RowTarget target = level == 0 && groups > 1
                                   ? partial_row<Tiling>(params, leader + kMostCtas, first, row)
                                   : final_row(params, item, row);
      store_merged(target, chunk,
                   count <= 3 ? merge_partials<T, 3>(count, chunk, source)
                              : merge_partials<T, kFanIn>(count, chunk, source));
    });
  }
}

// The mixers' side of the items. kClustered says whether a cluster has more than one CTA.
template <class T, bool kClustered>
class Finisher {
 public:
  __device__ __forceinline__ Finisher(const Params& params, Shared& shared)
      : params_(params), shared_(shared) {}

  __device__ __forceinline__ void run() {
    while (const gpu::WorkItem* next = shared_.items.wait_for(items_done_)) {
      const gpu::WorkItem item = *next;
      if constexpr (kClustered) {
        mix_and_merge(item);
      } else {
        mix_and_store(item);
      }
      if (item.pieces > 1) merge_if_last<T>(params_, item, shared_);
      ++items_done_;
    }
  }

 private:
  // Leaves `at_` on the last stage, and that stage held.
  __device__ __forceinline__ void mix(const gpu::WorkItem& item, Mixer<T>& mixer) {
#pragma unroll 1
    for (int keys = item.key_end - item.key_begin;; keys -= kStepKeys) {
      ptx::barrier_sync(kFirstHandoverBarrier + at_.stage, kHandoverThreads);
      mixer.step(shared_.stages[at_.stage], keys, shared_.handovers[at_.stage]);
      if (keys <= kStepKeys) break;
      release();
    }
  }

  __device__ __forceinline__ void release() {
    shared_.pipeline.release(at_);
    at_.advance();
  }

  __device__ __forceinline__ static uint32_t my_chunk() {
    return threadIdx.x / 32 * 8 + lane() % 8;
  }

  __device__ __forceinline__ void mix_and_store(const gpu::WorkItem& item) {
    Mixer<T> mixer;
    std::byte* rows[4];
    share_rows(item_row<Tiling>(params_, item, worker(), lane() % kRows).values, rows);
    float* lse = mixer.has_log_sum()
                     ? item_row<Tiling>(params_, item, worker(), mixer.log_sum_row()).lse
                     : nullptr;
    ptx::compute_now(lse);
    mix(item, mixer);
    store_in_row(lse, 0, mixer.log_sum());
    mixer.store_output(shared_.stages[at_.stage], params_.output_scale,
                       [&](int turn, uint4 chunk) { store_in_row(rows[turn], my_chunk(), chunk); });
    release();
  }

  __device__ __forceinline__ void mix_and_merge(const gpu::WorkItem& item) {
    Mixer<T> mixer;
    Inbox& inbox = shared_.inbox;
    const gpu::FastDivisor& size = params_.cluster_size;
    const auto slot = [&](int row) { return row - size.remainder(row) + rank(); };
    gpu::Mailbox rows[4];
#pragma unroll
    for (int turn = 0; turn < 4; ++turn) {
      const int row = 4 * turn + lane() / 8;
      rows[turn] =
          gpu::Mailbox(&inbox.values[slot(row)][my_chunk()], inbox.filled, size.remainder(row));
    }
    const int lse_row = mixer.log_sum_row();
    const gpu::Mailbox lse(&inbox.lse[slot(lse_row)], inbox.filled, size.remainder(lse_row));
    open_inbox();

    mix(item, mixer);
    if (items_done_ == 0) {
      gpu::wait_for_cluster_start();
    } else {
      inbox.peers_emptied.wait((items_done_ - 1) % 2);
    }
    if (mixer.has_log_sum() && lse_row < item.rows) lse.send(mixer.log_sum());
    mixer.store_output(shared_.stages[at_.stage], params_.output_scale, [&](int turn, uint4 chunk) {
      if (4 * turn < item.rows) rows[turn].send(chunk);
    });
    release();
    merge_inbox_of_any_size<T>(params_, item, inbox, items_done_ % 2);
  }

  // Peers hear that the inbox is empty only once another item is certain: if not, they may be gone.
  __device__ __forceinline__ void open_inbox() {
    Inbox& inbox = shared_.inbox;
    const int size = params_.cluster_size.value();
    if (items_done_ > 0) {
      sync_mixers();
      if (threadIdx.x < size) gpu::arrive_at_peer(inbox.peers_emptied, threadIdx.x);
    }
    if (threadIdx.x == 0) {
      const int my_rows = params_.cluster_size.quotient(params_.block_heads - 1 - rank() + size);
      inbox.filled.arrive_expecting(my_rows * size * (sizeof(inbox.values[0]) + sizeof(float)));
    }
  }

  const Params& params_;
  Shared& shared_;
  gpu::RingPosition<kLoader.stages> at_;
  uint32_t items_done_ = 0;
};

// The first five mixer warps each fetch one thing.
template <class Cache>
__device__ __forceinline__ void prefetch(const Params& params, uint32_t warp,
                                         gpu::PrefetchSink& sink) {
  gpu::prefetch_offsets(params.batch, warp, sink);
  const int first_row = token_schedule(params).next_row();
  if (warp < 3 || warp > 4 || first_row < 0) return;
  const int part = params.batch.token_rows.quotient(first_row) * gridDim.x + rank();
  const int likely_entry = static_cast<int>(part * params.guess.entries_each);
  if (warp == 3) gpu::prefetch_pages(params.batch.table, likely_entry, sink);
  if (warp == 4) prefetch_keys<Cache>(params, likely_entry);
}

template <class Element, class Cache, bool kClustered>
__global__ __launch_bounds__(kThreads, 1) void mla_narrow(const __grid_constant__ Params params) {
  extern __shared__ __align__(1024) uint8_t shared_bytes[];
  Shared& shared = *reinterpret_cast<Shared*>(shared_bytes);
  const uint32_t warp = gpu::uniform(threadIdx.x / 32);
  constexpr uint32_t kFirstLoaderWarp = kMixerWarps + kScorerWarps;
  // Each role starts what it can, and only then waits for the loader to set up the barriers.
  const auto wait_for_setup = [] {
    if (kClustered) gpu::announce_cluster_start();
    ptx::barrier_sync(kSetupBarrier, kThreads);
  };

  ptx::wait_for_previous_kernel();
  if (warp >= kFirstLoaderWarp) {
    ptx::shrink_registers_to<kLoaderRegisters>();
    shared.pipeline.init(kWarpgroupThreads, kMixerWarps, kFirstLoaderWarp);
    shared.items.init(kFirstLoaderWarp);
    if (kClustered) gpu::announce_cluster_start();
    ptx::barrier_arrive(kSetupBarrier, kThreads);
    ptx::barrier_sync(kLoaderBarrier, kWarpgroupThreads);
    load_items<Element, Cache, kClustered>(params, shared);
  } else if (warp >= kMixerWarps) {
    const int first_row = token_schedule(params).next_row();
    request_queries(params, first_row, shared);
    ptx::shrink_registers_to<kScorerRegisters>();
    ptx::allow_next_kernel();
    wait_for_setup();
    score_items<Element>(params, first_row, shared);
  } else {
    prefetch<Cache>(params, warp, shared.sink);
    if (kClustered && threadIdx.x == kMixerThreads - 32) {
      shared.inbox.filled.init(1);
      shared.inbox.peers_emptied.init(gridDim.x);
    }
    wait_for_setup();
    ptx::grow_registers_to<kMixerRegisters>();
    Finisher<Element, kClustered>(params, shared).run();
  }
  ptx::wait_for_all_copies();
}

LaunchShape launch_shape(int clusters, int cluster_size) {
  static_assert(sizeof(Shared) <= Card{}.shared_bytes_per_block);
  return {dim3(cluster_size, clusters), dim3(kThreads), sizeof(Shared),
          static_cast<unsigned>(cluster_size)};
}

}  // namespace
}  // namespace narrow

int narrow_clusters_resident(const Card& card, int cluster_size) {
  return resident_clusters<narrow::mla_narrow<__nv_bfloat16, __nv_bfloat16, true>>(
      card, narrow::launch_shape(1, cluster_size));
}

void launch_narrow(const Card& card, KernelTypes types, const Params& params,
                   const LaunchOptions& options) {
  const LaunchShape shape =
      narrow::launch_shape(params.split.workers.value(), params.cluster_size.value());
  with_types(types, [&]<class Element, class Cache>() {
    if (shape.cluster > 1) {
      launch_kernel<narrow::mla_narrow<Element, Cache, true>>(card, shape, options, params);
    } else {
      launch_kernel<narrow::mla_narrow<Element, Cache, false>>(card, shape, options, params);
    }
  });
}

}  // namespace warpmark::mla
