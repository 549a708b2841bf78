#include "ops/nvfp4_attention/plan.hpp"

#include <gtest/gtest.h>

#include <random>
#include <set>
#include <tuple>

#include "core/minifloat.hpp"
#include "ops/nvfp4_attention/operand_order.hpp"

namespace warpmark::nvfp4 {
namespace {

Shape random_shape(std::mt19937& random) {
  const auto up_to = [&](int most) { return std::uniform_int_distribution(1, most)(random); };
  const int kv_heads = up_to(8);
  return {up_to(7), kv_heads * up_to(8), kv_heads, kTokenMultiple * up_to(20)};
}

TEST(Nvfp4Plan, SchedulesEveryUnitOnceWithItsOwnKvHead) {
  std::mt19937 random(1);
  for (int trial = 0; trial < 60; ++trial) {
    const Shape shape = random_shape(random);
    const Schedule schedule =
        make_plan(shape, Card{.sm_count = trial % 2 == 0 ? 132 : 2000}).schedule;
    std::set<std::tuple<int, int, int>> seen;
    for (int index = 0; index < schedule.items(); ++index) {
      const Item item = schedule.item(index);
      ASSERT_GE(item.last_unit, 0);
      for (int member = 0; member < kItemUnits; ++member) {
        const Unit unit = schedule.unit(item, member);
        if (unit.token_tile < 0) continue;
        ASSERT_TRUE(unit.batch < shape.batch && unit.head < shape.heads &&
                    unit.token_tile < shape.tiles());
        ASSERT_EQ(unit.batch * shape.kv_heads + unit.head / shape.group(), item.kv_index);
        ASSERT_TRUE(seen.emplace(unit.batch, unit.head, unit.token_tile).second);
      }
    }
    ASSERT_EQ(seen.size(), shape.query_rows() / kTileSize);
  }
}

TEST(Nvfp4Plan, SpreadsASmallCallOverMoreSmsButNotIntoASecondWave) {
  const auto items = [](int batch) {
    return make_plan({batch, 40, 8, 128}, Card{}).schedule.items();
  };
  EXPECT_EQ(items(1), 80);
  EXPECT_EQ(items(2), 80);
  EXPECT_EQ(items(4), 128);
}

TEST(Nvfp4Plan, WorkspaceIsSmallerThanTheInputs) {
  std::mt19937 random(2);
  for (int trial = 0; trial < 1000; ++trial) {
    const Shape shape = trial == 0 ? Shape{1, 1, 1, 128} : random_shape(random);
    const int64_t input_elements = (shape.query_rows() + 2 * shape.key_rows()) * kHeadSize +
                                   int64_t{shape.batch} * shape.tokens * shape.tokens;
    ASSERT_LT(workspace_layout(shape).bytes, 2 * input_elements);
  }
}

TEST(Nvfp4OperandOrder, GivesEachLaneOneWholeBlock) {
  for (uint32_t lane = 0; lane < 4; ++lane) {
    for (uint32_t i = 0; i < kNvfp4BlockSize; ++i) {
      const uint32_t accumulator_column = i / 2 * 8 + 2 * lane + i % 2;
      EXPECT_EQ(operand_position(16 * lane + i), accumulator_column);
      EXPECT_EQ(operand_position(64 + 16 * lane + i), 64 + accumulator_column);
    }
  }
}

TEST(Nvfp4SoftmaxScale, SplitGivesTheBitsOfTheFp32Product) {
  EXPECT_FLOAT_EQ(kSoftmaxScale.whole, 1 / std::sqrt(float{kHeadSize}));
  const float high = BFloat16::decode(kSoftmaxScale.high_pair >> 16);
  const float low = BFloat16::decode(kSoftmaxScale.low_pair >> 16);
  // A smaller score is lost in the softmax anyway.
  for (uint32_t bits = BFloat16::encode(1e-30F); bits <= BFloat16::kLargestCode; ++bits) {
    const float x = BFloat16::decode(bits);
    ASSERT_EQ(BFloat16::round(std::fma(x, high, BFloat16::round(x * low))),
              BFloat16::round(x * kSoftmaxScale.whole))
        << x;
  }
}

TileKind kind_of(float row_maximum, float tile_maximum, float decisive) {
  const StripSummary strip =
      StripSummary::of(mask_gap(row_maximum, tile_maximum), tile_maximum != 0);
  return TileSummary{{strip, strip, strip, strip}}.kind(decisive);
}

TEST(Nvfp4MaskSummary, RulesOutOnlyWhatScoresCannotOvercome) {
  const float lowest = -BFloat16::largest();
  const float usual = decisive_gap(5.5, 5.5);
  EXPECT_EQ(kind_of(0, 0, usual), TileKind::kUnmasked);
  EXPECT_EQ(kind_of(0, lowest, usual), TileKind::kRuledOut);
  EXPECT_EQ(kind_of(0, -10000, usual), TileKind::kRuledOut);
  EXPECT_EQ(kind_of(0, -200, usual), TileKind::kMasked);
  EXPECT_EQ(kind_of(0, -10000, decisive_gap(50, 50)), TileKind::kMasked);
  EXPECT_EQ(kind_of(0, lowest, decisive_gap(1e30F, 1e30F)), TileKind::kMasked);
  EXPECT_EQ(kind_of(lowest, lowest, usual), TileKind::kMasked);  // a wholly masked row is uniform
}

TEST(Nvfp4MaskSummary, OneStripKeepsItsTile) {
  const StripSummary far = StripSummary::of(1e30F, true);
  const TileSummary tile{{far, far, StripSummary::of(0, false), far}};
  EXPECT_EQ(tile.kind(1000), TileKind::kMasked);
}

TEST(Nvfp4MaskSummary, ARuledOutKeyUnderflowsEvenWithTheMostExtremeScores) {
  std::mt19937 random(3);
  const auto any_size = [&](float least_log2, float most_log2) {
    return BFloat16::round(
        std::exp2(std::uniform_real_distribution(least_log2, most_log2)(random)));
  };
  int ruled_out = 0;
  for (int trial = 0; trial < 100000; ++trial) {
    const float largest = any_size(-4, 8);
    const float high = any_size(-2, 30) * (trial % 2 == 0 ? 1.0F : -1.0F);
    const float low = BFloat16::round(high - any_size(5, 26));
    if (kind_of(high, low, decisive_gap(largest, largest)) != TileKind::kRuledOut) continue;
    ++ruled_out;
    const float score = 1.02F * std::sqrt(float{kHeadSize}) * largest * largest;
    ASSERT_EQ(std::exp(BFloat16::round(low + score) - BFloat16::round(high - score)), 0);
  }
  EXPECT_GT(ruled_out, 10000);
}

}  // namespace
}  // namespace warpmark::nvfp4
