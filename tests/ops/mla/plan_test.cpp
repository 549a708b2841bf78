#include "ops/mla/plan.hpp"

#include <gtest/gtest.h>

#include "support/property.hpp"

namespace warpmark::mla {
namespace {

// As one H100 SXM reports it.
constexpr ClusterCapacity kCapacity = {0, 132, 66, 39, 30, 22, 17, 0, 15, 0, 0, 0, 0, 0, 0, 0, 7};

Plan plan_for(int requests, int tokens, int64_t keys, int heads = 16) {
  return make_plan({.requests = requests,
                    .tokens = tokens,
                    .heads = heads,
                    .most_keys = keys,
                    .most_request_keys = keys},
                   Card{}, kCapacity);
}

int up_to_power(int bits) {
  const int limit = 1 << *rc::gen::resize(100, rc::gen::inRange(0, bits + 1));
  return *rc::gen::resize(100, rc::gen::inRange(1, limit + 1));
}

Shape any_shape() {
  const int keys = up_to_power(29) - 1;
  return {.requests = up_to_power(12),
          .tokens = up_to_power(16),
          .heads = up_to_power(7),
          .page_size = up_to_power(6),
          .most_keys = keys,
          .most_request_keys = keys,
          .decode = *rc::gen::arbitrary<bool>()};
}

TEST(MlaPlan, AlwaysFitsTheCardAndTheWorkspace) {
  expect_property([] {
    const Shape shape = any_shape();
    const Plan plan = make_plan(shape, Card{}, kCapacity);
    const int workers = plan.split.workers.value();
    const bool posts = plan.team == Team::kCard;
    RC_ASSERT(workers >= 1 && workers <= (posts ? kMostPostedTiles : kCapacity[plan.team_size]));
    RC_ASSERT(!posts || (plan.team_size <= kMostPosters && plan.block_heads == 16 &&
                         workers * 16 == shape.tokens * plan.token_rows));
    RC_ASSERT(!plan.split.enabled || workers % plan.split.gang == 0);
    RC_ASSERT(plan.likely.keys <= gpu::kMostGuessedKeys);
    if (plan.kernel == Kernel::kWide) return;
    RC_ASSERT(plan.token_rows == 16 * ceil_div(shape.heads, plan.block_heads));
  });
}

TEST(MlaPlan, BatchInvariantArithmeticIgnoresTheBatch) {
  expect_property([] {
    Shape one = any_shape();
    Shape other = any_shape();
    one.batch_invariant = other.batch_invariant = true;
    other.heads = one.heads;
    other.decode = one.decode;
    const Plan a = make_plan(one, Card{}, kCapacity);
    const Plan b = make_plan(other, Card{}, kCapacity);
    RC_ASSERT(a.kernel == b.kernel && a.team_size == b.team_size && a.token_rows == b.token_rows);
    RC_ASSERT(!a.split.enabled && !b.split.enabled);
  });
}

TEST(MlaPlan, ShortPromptsAndDecodesAreNarrow) {
  EXPECT_EQ(plan_for(1, 96, 98).kernel, Kernel::kNarrow);
  EXPECT_EQ(plan_for(64, 64, 75'000).team_size, 2);
  EXPECT_EQ(plan_for(128, 128, 500'000, 128).kernel, Kernel::kWide);
}

TEST(MlaPlan, OnlyCachedPrefixesCostASecondKernel) {
  EXPECT_FALSE(plan_for(3, 3024, 3029).split.enabled);
  EXPECT_TRUE(plan_for(1, 256, 32'768).split.enabled);
}

}  // namespace
}  // namespace warpmark::mla
