#include <gmock/gmock.h>

#include "core/minifloat.hpp"
#include "ops/norm/plan.hpp"
#include "ops/operator.hpp"
#include "support/property.hpp"
#include "warpmark/norm.hpp"

namespace warpmark {
namespace {

using testing::ElementsAre;
using testing::FloatNear;
using testing::HasSubstr;
using testing::Pointwise;
using testing::ThrowsMessage;

TEST(NormPlan, CoversTheRowWithALegalBlock) {
  expect_property([] {
    norm::Shape shape{.tokens = *rc::gen::inRange(1, 1000),
                      .heads = *rc::gen::element(1, 1, 5, 200),
                      .width = *rc::gen::inRange(1, 5000) * *rc::gen::element(1, 8),
                      .aligned = *rc::gen::element(true, true, false),
                      .writes_inputs = *rc::gen::arbitrary<bool>(),
                      .has_residual = *rc::gen::arbitrary<bool>(),
                      .batch_invariant = *rc::gen::arbitrary<bool>()};
    const Card card{.compute_capability = *rc::gen::element(80, 90)};
    const norm::Plan plan = norm::make_plan(shape, card);
    const int rows = plan.heads_per_block * plan.tokens_per_block;
    RC_ASSERT(plan.threads_per_row * rows <= norm::kMaxThreads);
    RC_ASSERT(plan.threads_per_row * rows % 32 == 0);
    RC_ASSERT(plan.tokens_per_block <= 64);
    RC_ASSERT(plan.reach == norm::Reach::kWarp || rows == 1 ||
              (plan.reach == norm::Reach::kFewWarps && rows * norm::kFewWarpsLimit <= 32));
    RC_ASSERT(plan.reach == norm::Reach::kStreamed ||
              plan.threads_per_row * plan.held * plan.pack >= shape.width);
    RC_ASSERT(plan.split == norm::Split::kNone || rows == 1);
    RC_ASSERT(plan.split != norm::Split::kTwins || !shape.writes_inputs);
    RC_ASSERT(plan.split != norm::Split::kCluster ||
              (card.compute_capability == 90 && plan.reach == norm::Reach::kManyWarps));

    shape.tokens = shape.heads = 1;
    RC_ASSERT(!shape.batch_invariant || norm::make_plan(shape, card).held == plan.held);
  });
}

// What the oracle makes of x = [1, -7], residual = [0, 14] and weight = [2, 0.5], with eps 0.
// Both x and the sum have a root mean square of 5.
std::vector<float> oracle(std::string_view routine, double scale = 1) {
  std::map<std::string_view, std::array<uint16_t, 2>> inputs{
      {"x", {BFloat16::encode(1), BFloat16::encode(-7)}},
      {"residual", {BFloat16::encode(0), BFloat16::encode(14)}},
      {"weight", {BFloat16::encode(2), BFloat16::encode(0.5)}}};
  const Operator& op = find_operator(routine);
  Axes axes{{"batch_size", int64_t{1}}, {"hidden_size", int64_t{2}}, {"eps", 0.0}};
  if (scale != 1) axes.set("scale", scale);
  const Problem problem = op.describe(complete_axes(op.axes, axes), 0);

  std::vector<float> written(4);
  size_t used = 0;
  std::vector<Tensor> tensors;
  std::vector<Tensor> results(op.tensors.size());
  for (size_t index = 0; index < op.tensors.size(); ++index) {
    Tensor& tensor = tensors.emplace_back(problem.tensors[index].layout);
    if (tensor.present()) tensor.data = inputs[op.tensors[index].name].data();
    if (op.tensors[index].role == Role::kInput) continue;
    results[index] = dense_tensor(&written[used], DType::kFloat32, {1, 2});
    used += 2;
  }
  op.reference({tensors, problem.scalars}, {.fp64 = true, .results = results});
  written.resize(used);
  return written;
}

auto near(const std::vector<float>& values) {
  return Pointwise(FloatNear(1e-6), values);
}

TEST(NormReference, MatchesValuesWorkedOutByHand) {
  EXPECT_THAT(oracle("rmsnorm"), near({0.4, -0.7}));
  EXPECT_THAT(oracle("gemma_rmsnorm"), near({0.6, -2.1}));
  EXPECT_THAT(oracle("add_rmsnorm"), near({0.4, 0.7}));
  EXPECT_THAT(oracle("fused_add_rmsnorm"), near({0.4, 0.7, 1, 7}));
  EXPECT_THAT(oracle("gemma_fused_add_rmsnorm"), near({0.6, 2.1, 1, 7}));
  EXPECT_THAT(oracle("fused_add_rmsnorm_quant", 0.5), near({1, 7, 0.8, 1.4}));
  EXPECT_THAT(oracle("rmsnorm_quant", 1e-3), ElementsAre(FloatNear(400, 1e-3), -448));
}

TEST(NormLauncher, NamesTheArgumentThatIsWrong) {
  std::array<uint16_t, 8> memory{};
  const auto tensor = [&](std::initializer_list<int64_t> shape, DType dtype = DType::kBFloat16) {
    return dense_tensor(memory.data(), dtype, shape);
  };
  const Tensor x = tensor({4, 8});
  const Tensor weight = tensor({8});
  const auto refuses = [](const char* text) { return ThrowsMessage<InputError>(HasSubstr(text)); };
  const auto strided = [&](int64_t row_stride, int64_t column_stride) {
    Tensor view = x;
    view.strides = {row_stride, column_stride};
    return view;
  };

  EXPECT_THAT([&] { rmsnorm(tensor({4, 8}, DType::kInt64), weight, x); },
              refuses("x must be bfloat16 or float16, not int64"));
  EXPECT_THAT([&] { rmsnorm(x, tensor({7}), x); }, refuses("weight must have shape [8], not [7]"));
  EXPECT_THAT([&] { add_rmsnorm(x, tensor({3, 8}), weight, x); },
              refuses("residual must have shape"));
  EXPECT_THAT([&] { rmsnorm(strided(1, 4), weight, x); }, refuses("x must have stride 1"));
  EXPECT_THAT([&] { rmsnorm(x, weight, strided(0, 1)); }, refuses("out is written"));
  EXPECT_THAT([&] { rmsnorm(x, weight, x, {.eps = -1}); }, refuses("eps"));
  EXPECT_THAT([&] { rmsnorm(x, weight, x, {.scale = 2}); }, refuses("only to an FP8 out"));
  EXPECT_THAT([&] { fused_add_rmsnorm(x, x, weight, x); }, refuses("out cannot be residual"));
  EXPECT_NO_THROW(rmsnorm(tensor({0, 8}), weight, tensor({0, 8})));
}

}  // namespace
}  // namespace warpmark
