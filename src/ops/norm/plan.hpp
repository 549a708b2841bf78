#pragma once

#include <cstdint>

#include "core/card.hpp"

namespace warpmark::norm {

inline constexpr int kWidePack = 8;     // elements in a 16-byte load
inline constexpr int kHeldPacks = 2;    // such loads that a thread keeps in registers
inline constexpr int kHeldSingles = 8;  // the same for rows that must be read an element at a time
inline constexpr int kMaxThreads = 1024;
inline constexpr int kFewWarpsLimit = 8;

enum class Residual { kNone, kRead, kUpdated };

struct Shape {
  int64_t tokens = 0;
  int64_t heads = 1;  // rows a token, when they cannot be counted as tokens
  int64_t width = 0;
  bool aligned = true;  // every row allows 16-byte loads
  bool writes_inputs = false;
};

// Who sums a row.
enum class Reach {
  kWarp,
  kFewWarps,  // up to kFewWarpsLimit; such rows can share a block
  kManyWarps,
  kStreamed,  // the row outgrows a block's registers, and is read twice
};

struct Plan {
  int pack = kWidePack;  // elements a load: kWidePack or 1
  int held = kHeldPacks;
  Reach reach = Reach::kManyWarps;
  bool twins = false;  // two blocks each sum the whole row, and finish half of it
  int threads_per_row = 32;
  int heads_per_block = 1;
  int tokens_per_block = 1;
};

// The order of a row's sum depends only on its width and alignment, so every plan is
// batch-invariant.
Plan make_plan(const Shape& shape, const Card& card);

}  // namespace warpmark::norm
