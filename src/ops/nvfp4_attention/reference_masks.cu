#include "core/elements.hpp"
#include "core/for_each.hpp"
#include "ops/nvfp4_attention/reference.hpp"

namespace warpmark::nvfp4 {
namespace {

struct FillMaskRow {
  Tensor mask;
  MaskPattern pattern;
  float hidden;
  uint64_t seed;

  WARPMARK_HOST_DEVICE void operator()(int64_t row) const {
    const int64_t tokens = mask.width();
    const int64_t token = row % tokens;
    const int64_t first = pattern == MaskPattern::kSlidingWindow ? token - 99 : 0;
    int64_t last = pattern == MaskPattern::kMaskedRows && token % 61 == 0 ? -1 : token;
    if (pattern == MaskPattern::kPadding) {
      const uint64_t mixed = (seed * 1021 + row / tokens + 1) * 0x9E3779B97F4A7C15U;
      last = static_cast<int64_t>(mixed >> 32) % tokens;
    }
    const int64_t offset = row_offset(mask, row);
    for (int64_t key = Team::lane(); key < tokens; key += Team::size()) {
      store(mask, offset + key, first <= key && key <= last ? 0 : hidden);
    }
  }
};

}  // namespace

Fill mask_fill(MaskPattern pattern, float hidden) {
  return [=](const FillContext& context) {
    for_each_team(context.where, row_count(context.tensor),
                  FillMaskRow{context.tensor, pattern, hidden, context.seed});
  };
}

}  // namespace warpmark::nvfp4
