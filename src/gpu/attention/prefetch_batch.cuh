// Offsets, page numbers and keys are three trips to DRAM, one after another, with the scheduler's
// arithmetic in between. Idle warps shorten that by fetching, as the kernel starts, what its CTA
// would need if all requests were equally long. A wrong guess fetches what another CTA needs.
#pragma once

#include <cstdint>

#include "gpu/attention/batch.hpp"
#include "gpu/ptx/prefetch.cuh"
#include "gpu/ptx/shared_memory.cuh"

namespace warpmark::gpu {

// Threads that have prefetched into L1 call ptx::wait_for_all_copies() before they exit.
struct PrefetchSink {
  uint32_t offsets[3][32];
  uint32_t pages[32];
};

inline constexpr int kSectorEntries = 8;
inline constexpr int kWindowEntries = 32 * kSectorEntries;

// A warp fetches up to kWindowEntries of a list into L1, from `first` on.
__device__ __forceinline__ void prefetch_window(const int32_t* list, int first, int entries,
                                                uint32_t (&sink)[32]) {
  const uint32_t lane = threadIdx.x % 32;
  const int entry = min(first + static_cast<int>(lane) * kSectorEntries, entries - 1);
  if (list != nullptr && entry >= 0)
    ptx::prefetch_to_l1(list + entry, ptx::shared_address(&sink[lane]));
}

// Warps 0 to 2, as the caller counts them, fetch the first requests' offsets and counts.
__device__ __forceinline__ void prefetch_offsets(const Batch& batch, uint32_t warp,
                                                 PrefetchSink& sink) {
  // Bit tests, or the compiler makes a jump table, which is slower than the three branches.
  if (warp >= 3) return;
  const int32_t* list = (warp & 2) != 0   ? batch.table.counts
                        : (warp & 1) != 0 ? batch.table.offsets
                                          : batch.query_offsets;
  prefetch_window(list, 0, batch.requests + 1 - warp / 2, sink.offsets[warp]);
}

// One warp fetches the page numbers around `likely_entry`.
__device__ __forceinline__ void prefetch_pages(const PageTable& table, int likely_entry,
                                               PrefetchSink& sink) {
  const int first = max(min(likely_entry - kWindowEntries / 4, table.entries - kWindowEntries), 0);
  prefetch_window(table.pages, first, table.entries, sink.pages);
}

// The page of key number `key`, counted from `entry` of packed page lists. Negative if that is past
// the lists' end, and for a block table, most of whose entries may be unused.
__device__ __forceinline__ int guess_page(const Batch& batch, int entry, int key) {
  const PageTable& table = batch.table;
  entry += table.page_size.quotient(key);
  if (table.offsets == nullptr || entry >= table.entries) return -1;
  const int page = __ldca(table.pages + entry);
  return entry < __ldca(table.offsets + batch.requests) ? page : -1;
}

}  // namespace warpmark::gpu
