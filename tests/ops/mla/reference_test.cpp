// Holds the reference to figures worked out by hand, and the contract to its counts.
#include "ops/mla/reference.hpp"

#include <gmock/gmock.h>

#include <cmath>

#include "ops/operator.hpp"

namespace warpmark::mla {
namespace {

using Lengths = std::vector<int64_t>;

// Three queries on two keys, in pages 2 and 0. Scores are q_nope[0] * ckv[0] + q_pe[0] * kpe[0].
TEST(MlaReference, WeighsTheVisibleKeysInBaseTwo) {
  std::vector<float> q_nope(3 * 512);
  std::vector<float> q_pe(3 * 64);
  std::vector<float> ckv(3 * 512, NAN);
  std::vector<float> kpe(3 * 64);
  std::fill_n(&ckv[2 * 512], 512, 1.0F);
  std::fill_n(ckv.data(), 512, 2.0F);
  kpe[0] = 1;
  q_nope[512] = q_nope[1024] = q_pe[128] = 1;
  std::vector<int32_t> offsets{0, 2};
  std::vector<int32_t> pages{2, 0};
  std::vector<float> output(3 * 512);
  std::vector<float> lse(3);
  const auto rows = [](std::vector<float>& values) {
    return dense_tensor(values.data(), DType::kFloat32, {3, 1, std::ssize(values) / 3});
  };
  reference({.inputs = {rows(q_nope),
                        rows(q_pe),
                        rows(ckv),
                        rows(kpe),
                        {dense_tensor(offsets.data(), DType::kInt32, {2}),
                         dense_tensor(pages.data(), DType::kInt32, {2})}},
             .result = {rows(output), dense_tensor(lse.data(), DType::kFloat32, {3, 1})},
             .options = {.sm_scale = M_LN2}},
            {.fp64 = true});

  // The last row's weights are 2^1 and 2^3.
  EXPECT_THAT(lse, testing::Pointwise(testing::FloatEq(), {-INFINITY, 1.0F, std::log2(10.0F)}));
  EXPECT_THAT((std::vector{output[7], output[512 + 7], output[1024 + 7]}),
              testing::Pointwise(testing::FloatEq(), {0.0F, 1.0F, 1.8F}));
}

Problem describe(std::string_view routine, const Axes& axes) {
  const Operator& op = find_operator(routine);
  return op.describe(complete_axes(op.axes, axes), 1);
}

TEST(MlaContract, CountsTheRealLengths) {
  const Problem problem =
      describe("mla_prefill", {{"q_lens", Lengths{1, 3, 4}}, {"kv_lens", Lengths{1000, 10, 2}}});
  EXPECT_EQ(problem.flops, (1000 + 8 + 9 + 10 + 1 + 2) * 16 * 2176.0);
  EXPECT_EQ(problem.bytes, 8 * 16 * 2180 + 1012 * 1152.0);
}

TEST(MlaContract, RejectsLengthsThatDisagree) {
  EXPECT_THROW(describe("mla_prefill", {{"q_lens", Lengths{1}}, {"kv_lens", Lengths{5, 5}}}),
               InputError);
  EXPECT_THROW(describe("mla_decode", {{"kv_lens", Lengths{5}}, {"num_pages", int64_t{4}}}),
               InputError);
}

}  // namespace
}  // namespace warpmark::mla
