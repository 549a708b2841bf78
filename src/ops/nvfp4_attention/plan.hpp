// Grid sizes, the order of work and the workspace's layout, from the shape and the card alone.
#pragma once

#include <cstddef>
#include <cstdint>

#include "core/card.hpp"
#include "ops/nvfp4_attention/mask_summary.hpp"
#include "ops/nvfp4_attention/schedule.hpp"
#include "ops/nvfp4_attention/shape.hpp"

namespace warpmark::nvfp4 {

// Each of key and value gets up to this many partial maxima, which need no zeroed memory.
inline constexpr int kMaximaParts = 256;

// What the kernels tell each other. The first kernel of every call zeroes it.
struct Control {
  float largest_query;
  float largest_key;
  float largest_value;
  // The widest mask_gap() between a row's two largest mask values. A decisive one leaves that row a
  // single key, which shows before any score is known that the largest probability is 1.
  float widest_lead;
  float largest_probability;  // only if it had to be found
  int next_ticket;
  int warps_with_statistics;
};

// probability = 2^((score - maximum) log2(e) - log2_sum)
struct alignas(8) RowStatistics {
  float maximum;
  float log2_sum;
};

// Byte offsets.
struct WorkspaceLayout {
  size_t control;
  size_t partial_maxima;  // [key, value][kMaximaParts]
  size_t packed;          // [batch][kv_heads][tiles][key, value] operand tiles
  size_t summaries;       // [batch][token tile][key tile]
  size_t statistics;      // [batch][heads][tokens]
  size_t bytes;
};

WorkspaceLayout workspace_layout(const Shape& shape);

struct Plan {
  Schedule schedule;
  int maxima_parts;
  int attention_blocks;
};

Plan make_plan(const Shape& shape, const Card& card);

}  // namespace warpmark::nvfp4
