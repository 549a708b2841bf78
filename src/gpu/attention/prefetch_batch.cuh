// Fetches what a Guess names.
#pragma once

#include <cstdint>

#include "gpu/attention/guess.hpp"
#include "gpu/ptx/prefetch.cuh"
#include "gpu/ptx/shared_memory.cuh"

namespace warpmark::gpu {

inline constexpr uint32_t kPrefetchThreads = 5 * 32;

struct PrefetchSink {
  uint32_t words[kPrefetchThreads];
};

// Threads 0 to kPrefetchThreads - 1, as the caller counts them, do the work, and call
// ptx::wait_for_all_copies() before they exit. One warp calls fetch_key(page, slot), a key a lane.
// The others each bring a window of 256 entries of one list into L1.
template <class FetchKey>
__device__ __forceinline__ void prefetch_batch(const PageTable& table, const Guess& guess,
                                               uint32_t thread, PrefetchSink& sink,
                                               FetchKey fetch_key) {
  constexpr int kSectorEntries = 8;
  constexpr int kWindow = 32 * kSectorEntries;
  const int likely =
      static_cast<int>(guess.first + blockIdx.x * guess.per_x + blockIdx.y * guess.per_y) >>
      Guess::kFractionBits;
  if (thread < 32) {
    const uint32_t entry = likely + table.page_size.quotient(thread);
    if (static_cast<int>(thread) >= guess.keys || entry >= static_cast<uint32_t>(table.entries))
      return;
    const int page = __ldca(table.pages + entry);
    // One test of both loads, or the assembler makes the second wait for the first.
    const int past_use = static_cast<int>(entry) - __ldca(guess.entries_in_use);
    if ((past_use & ~page) < 0) fetch_key(page, table.slot_of(thread));
  } else if (thread < kPrefetchThreads) {
    const Guess::List list = guess.lists[thread / 32 - 1];
    const int first = max(min((likely - kWindow / 4) & list.follows, list.last + 1 - kWindow), 0);
    const int entry = min(first + static_cast<int>(thread % 32) * kSectorEntries, list.last);
    if (list.data != nullptr)
      ptx::prefetch_to_l1(list.data + entry, ptx::shared_address(&sink.words[thread]));
  }
}

}  // namespace warpmark::gpu
