#pragma once

#include <cstdint>

#include "core/card.hpp"

namespace warpmark::norm {

inline constexpr int kWidePack = 8;       // elements in a 16-byte load
inline constexpr int kHeldPacks = 2;      // such loads that a thread keeps in registers
inline constexpr int kMostHeldPacks = 4;  // which leaves none for weights
inline constexpr int kHeldSingles = 8;  // the same for rows that must be read an element at a time
inline constexpr int kMaxThreads = 1024;
inline constexpr int kFewWarpsLimit = 8;
inline constexpr int kClusterBlocks = 4;

enum class Residual { kNone, kRead, kUpdated };

struct Shape {
  int64_t tokens = 0;
  int64_t heads = 1;  // rows a token, when they cannot be counted as tokens
  int64_t width = 0;
  bool aligned = true;  // every row allows 16-byte loads
  bool writes_inputs = false;
  bool has_residual = false;
  bool batch_invariant = false;
};

// Who sums a row.
enum class Reach {
  kWarp,
  kFewWarps,  // up to kFewWarpsLimit; such rows can share a block
  kManyWarps,
  kStreamed,  // the row outgrows a block's registers, and is read twice
};

// One SM pulls about 60 bytes a clock, so with SMs to spare a row is spread over several.
enum class Split {
  kNone,
  kTwins,    // two blocks each sum the whole row, and finish half of it
  kCluster,  // kClusterBlocks take a part each, and exchange sums; Hopper only
};

struct Plan {
  int pack = kWidePack;  // elements a load: kWidePack or 1
  int held = kHeldPacks;
  Reach reach = Reach::kManyWarps;
  Split split = Split::kNone;
  int threads_per_row = 32;
  int heads_per_block = 1;
  int tokens_per_block = 1;
};

// The order of a row's sum depends on `pack` and `held` alone.
Plan make_plan(const Shape& shape, const Card& card);

}  // namespace warpmark::norm
