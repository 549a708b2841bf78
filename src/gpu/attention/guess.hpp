// Offsets, page numbers and keys are three trips to DRAM, one after another, with the scheduler's
// arithmetic in between. A kernel shortens that by fetching, in its first instructions, what each
// CTA would need if all requests were equally long. A wrong guess fetches what another CTA needs.
#pragma once

#include <algorithm>
#include <cstdint>

#include "gpu/attention/batch.hpp"

namespace warpmark::gpu {

inline constexpr int kMostGuessedKeys = 32;

// CTA (x, y) is likely to start at entry first + x * per_x + y * per_y of the page table.
struct LikelyEntries {
  double first = 0;
  double per_x = 0;
  double per_y = 0;
  int keys = 0;              // worth fetching from there
  bool moves_window = true;  // or else all CTAs fetch the start of the table
};

// The same, worked out so far that the kernel needs a dozen instructions.
struct Guess {
  static constexpr int kFractionBits = 8;

  struct alignas(16) List {
    const int32_t* data;  // null for none
    int last;
    int follows;  // all ones if the window lies around the likely entry, and 0 at the start
  };

  List lists[4];
  int first;
  int per_x;
  int per_y;
  int keys;
  const int32_t* entries_in_use;
};

inline Guess make_guess(const Batch& batch, const LikelyEntries& likely) {
  const PageTable& table = batch.table;
  // A call with a longer table is too long to gain anything.
  constexpr int kMostEntries = INT32_MAX >> (Guess::kFractionBits + 2);
  const bool fits =
      std::max({likely.first, likely.per_x, -likely.per_y, 1.0 * table.entries}) < kMostEntries;
  const auto fixed = [&](double entries) {
    return fits ? static_cast<int>(entries * (1 << Guess::kFractionBits)) : 0;
  };
  // Most of a block table may be unused, with nothing to say where.
  const bool packed = table.offsets != nullptr;
  return {.lists = {{batch.query_offsets, batch.requests, 0},
                    {table.offsets, batch.requests, 0},
                    {table.counts, batch.requests - 1, 0},
                    {table.entries > 0 ? table.pages : nullptr, table.entries - 1,
                     likely.moves_window ? -1 : 0}},
          .first = fixed(likely.first),
          .per_x = fixed(likely.per_x),
          .per_y = fixed(likely.per_y),
          .keys = fits && packed ? likely.keys : 0,
          .entries_in_use = packed ? table.offsets + batch.requests : nullptr};
}

}  // namespace warpmark::gpu
