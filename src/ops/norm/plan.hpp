#pragma once

#include <cstdint>

#include "core/card.hpp"

namespace warpmark::norm {

inline constexpr int kWidePack = 8;  // elements in a 16-byte load
inline constexpr int kMaxThreads = 1024;
inline constexpr int kMaxHeldWidePacks = 4;
inline constexpr int kHeldSingles = 8;

struct Shape {
  int64_t tokens = 0;
  int64_t heads = 1;  // rows a token, when they cannot be counted as tokens
  int64_t width = 0;
  bool aligned = true;  // every row allows 16-byte loads
  bool batch_invariant = false;
};

struct Plan {
  int pack = kWidePack;   // elements a load: kWidePack or 1
  int held = 1;           // packs that a thread keeps in registers
  bool streamed = false;  // the row outgrows the registers and is read twice
  int threads_per_row = 32;
  int heads_per_block = 1;
  int tokens_per_block = 1;
};

Plan make_plan(const Shape& shape, const Card& card);

}  // namespace warpmark::norm
