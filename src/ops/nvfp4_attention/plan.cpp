#include "ops/nvfp4_attention/plan.hpp"

#include <algorithm>

namespace warpmark::nvfp4 {
namespace {

constexpr int64_t kPackedBytesPerKey = 2 * sizeof(uint16_t) * kHeadSize;

// The share of L2 for a section's keys and values. Each half of an H100's L2 keeps its own copy,
// and the probabilities stream through the rest.
constexpr int kL2Shares = 6;

}  // namespace

WorkspaceLayout workspace_layout(const Shape& shape) {
  size_t end = 0;
  const auto take = [&end](size_t bytes) {
    const size_t start = end;
    end = round_up<size_t>(start + bytes, 256);
    return start;
  };
  const size_t tiles = shape.tiles();
  return {.control = take(sizeof(Control)),
          .partial_maxima = take(sizeof(float) * 2 * kMaximaParts),
          .packed = take(kPackedBytesPerKey * shape.key_rows()),
          .summaries = take(sizeof(TileSummary) * shape.batch * tiles * tiles),
          .statistics = take(sizeof(RowStatistics) * shape.query_rows()),
          .bytes = end};
}

Plan make_plan(const Shape& shape, const Card& card) {
  const int kv_heads = shape.batch * shape.kv_heads;
  const int64_t fitting = card.l2_bytes / kL2Shares / (kPackedBytesPerKey * shape.tokens);
  const int sections = ceil_div(kv_heads, static_cast<int>(std::max<int64_t>(fitting, 1)));
  // A small call spreads over more SMs, with fewer warpgroups at work on each.
  Schedule schedule(shape, kItemUnits, ceil_div(kv_heads, sections));
  for (int item_units = kItemUnits - 1; item_units > 0; --item_units) {
    const Schedule thinner(shape, item_units, ceil_div(kv_heads, sections));
    if (thinner.items() <= card.sm_count) schedule = thinner;
  }
  return {.schedule = schedule,
          .maxima_parts =
              static_cast<int>(std::min<int64_t>(shape.key_rows() / kTokenMultiple, kMaximaParts)),
          .attention_blocks = std::min(schedule.items(), card.sm_count)};
}

}  // namespace warpmark::nvfp4
