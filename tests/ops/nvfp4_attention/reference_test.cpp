// Cases whose answers are known in closed form. The Python tests compare it with PyTorch.
#include "ops/nvfp4_attention/reference.hpp"

#include <gtest/gtest.h>

#include "bench/checker.hpp"
#include "core/elements.hpp"

namespace warpmark::nvfp4 {
namespace {

constexpr int64_t kTokens = 128;

class Nvfp4ReferenceTest : public testing::Test {
 protected:
  void make_inputs(Axes axes) {
    axes.set("batch_size", int64_t{1});
    axes.set("seq_len", kTokens);
    axes.set("num_qo_heads", int64_t{4});
    axes.set("num_kv_heads", int64_t{2});
    problem = op.describe(complete_axes(op.axes, axes), 1);
    memory.emplace(*cpu, op, problem, std::vector<size_t>{});
    memory->reset(1);
  }

  void run(RowSelection rows = {}) {
    reference({memory->tensors()},
              {{}, true, memory->expected(), rows, memory->reference_scratch()});
  }

  float result(Argument tensor, int64_t row, int64_t column) const {
    const Tensor& written = memory->expected()[tensor];
    return load(written, row * written.width() + column);
  }

  const Operator& op = find_operator("nvfp4_attention");
  std::unique_ptr<Device> cpu = open_cpu();
  Problem problem;
  std::optional<CaseMemory> memory;
};

TEST_F(Nvfp4ReferenceTest, ZeroQueriesWeighTheVisibleKeysEqually) {
  make_inputs({{"zero_input", "query"}});
  run();
  for (int64_t token = 0; token < kTokens; ++token) {
    const float share = BFloat16::round(1 / static_cast<float>(token + 1));
    for (int64_t key = 0; key < kTokens; ++key) {
      ASSERT_EQ(result(kWeights, token, key), key <= token ? share : 0);
    }
  }
}

TEST_F(Nvfp4ReferenceTest, AWhollyMaskedRowIsUniformUnlessTheMaskIsInfinite) {
  make_inputs({{"mask", "masked_rows"}});
  run();
  EXPECT_EQ(result(kWeights, 61, 100), 1.0F / kTokens);

  make_inputs({{"mask", "masked_rows"}, {"hidden_value", "-inf"}});
  run();
  EXPECT_EQ(result(kWeights, 61, 100), 0);
  EXPECT_EQ(result(kOutput, 61, 7), 0);
}

TEST_F(Nvfp4ReferenceTest, EachGroupReadsItsOwnValues) {
  make_inputs({});
  const Tensor& value = memory->tensors()[kValue];
  for (int64_t at = 0; at < value.elements(); ++at) {
    store(value, at, at < kTokens * kHeadSize ? 2688 : -1344);
  }
  run();
  // The first token has one key, of probability 1. Only bf16(1 / 2688) is inexact.
  const float expected =
      BFloat16::round(BFloat16::round(2688 * 2688) * BFloat16::round(1 / 2688.F));
  for (int64_t head = 0; head < 4; ++head) {
    EXPECT_EQ(result(kOutput, head * kTokens, 5), head < 2 ? expected : -expected / 2);
  }
}

TEST_F(Nvfp4ReferenceTest, ASampledRowStillGetsTheWholeTensorsScale) {
  constexpr int64_t kRow = 100;
  for (const char* mask : {"causal", "zero"}) {
    make_inputs({{"mask", mask}});
    std::vector<uint8_t> wanted(problem.rows);
    wanted[kRow] = 1;
    run({wanted.data()});
    std::vector<float> sampled(kHeadSize);
    for (int channel = 0; channel < kHeadSize; ++channel) {
      sampled[channel] = result(kOutput, kRow, channel);
    }
    run();
    for (int channel = 0; channel < kHeadSize; ++channel) {
      ASSERT_EQ(sampled[channel], result(kOutput, kRow, channel)) << mask;
    }
  }
}

}  // namespace
}  // namespace warpmark::nvfp4
