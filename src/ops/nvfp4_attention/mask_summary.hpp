// What a scan of the mask records, so that the attention kernel can skip tiles without assuming
// anything about the mask's pattern.
#pragma once

#include <cmath>
#include <cstdint>

#include "core/host_device.hpp"
#include "ops/nvfp4_attention/shape.hpp"

namespace warpmark::nvfp4 {

// The mask is scanned in strips of this many rows.
inline constexpr int kStripRows = 16;
inline constexpr int kTileStrips = kTileSize / kStripRows;

// How far the mask value `low` lies under `high`, less what adding a score to each and rounding to
// bf16 can take away. Never negative or NaN.
WARPMARK_HOST_DEVICE inline float mask_gap(float high, float low) {
  constexpr float kRounding = 0x1p-7F;
  return fmaxf((high - fabsf(high) * kRounding) - (low + fabsf(low) * kRounding), 0);
}

// The gap beyond which a key's probability is exactly 0 in fp32, whatever the two scores are.
WARPMARK_HOST_DEVICE inline float decisive_gap(float largest_query, float largest_key) {
  // No quantised value passes its tensor's largest. The margin covers a score's five roundings.
  const float largest_score = 1.05F * kHeadSize * kSoftmaxScale.whole * largest_query * largest_key;
  constexpr float kExpUnderflow = 104;
  return 2 * largest_score + kExpUnderflow;
}

// One strip of one tile: the gap between its largest value and the least of its rows' maxima, as a
// float whose last bit says whether any value differs from zero.
struct StripSummary {
  uint32_t bits;

  WARPMARK_HOST_DEVICE static StripSummary of(float value, bool nonzero) {
    return {(bit_cast<uint32_t>(value) & ~1U) | (nonzero ? 1U : 0U)};
  }

  [[nodiscard]] WARPMARK_HOST_DEVICE float value() const { return bit_cast<float>(bits & ~1U); }
  [[nodiscard]] WARPMARK_HOST_DEVICE bool nonzero() const { return (bits & 1U) != 0; }
};

enum class TileKind { kRuledOut, kUnmasked, kMasked };

struct alignas(16) TileSummary {
  StripSummary strips[kTileStrips];

  [[nodiscard]] WARPMARK_HOST_DEVICE TileKind kind(float decisive) const {
    bool ruled_out = true;
    bool nonzero = false;
    for (const StripSummary strip : strips) {
      ruled_out = ruled_out && strip.value() > decisive;
      nonzero = nonzero || strip.nonzero();
    }
    if (ruled_out) return TileKind::kRuledOut;
    return nonzero ? TileKind::kMasked : TileKind::kUnmasked;
  }
};

}  // namespace warpmark::nvfp4
