#include <fmt/format.h>

#include <random>

#include "bench/checker.hpp"
#include "ops/nvfp4_attention/reference.hpp"
#include "support/gpu_test.hpp"

namespace warpmark::nvfp4 {
namespace {

Axes sized(int64_t batch, int64_t tokens, int64_t heads, int64_t kv_heads, Axes axes = {}) {
  axes.set("batch_size", batch);
  axes.set("seq_len", tokens);
  axes.set("num_qo_heads", heads);
  axes.set("num_kv_heads", kv_heads);
  return axes;
}

class Nvfp4AttentionTest : public HopperTest {
 protected:
  // The workspace starts as NaN, and is exactly as large as was asked for.
  void make_case(const Axes& axes) {
    if (!gpu) gpu = open_gpu(0);
    label.clear();
    for (const auto& [name, value] : axes.values()) {
      label += fmt::format("--{} {} ", name, axis_text(value));
    }
    problem = op.describe(complete_axes(op.axes, axes), 1);
    memory.emplace(*gpu, op, problem, std::vector{op.workspace_bytes({layouts_of(problem)})});
    set_bytes(gpu->executor(), call().workspace.data, kPoisonByte, call().workspace.bytes);
  }

  Call call() const { return memory->call(0, {gpu->executor().stream}); }

  void expect_right(const std::function<void()>& launch, bool every_row = true) {
    Checker checker(*memory, every_row);
    checker.expect(++seed);
    memory->prepare(seed);
    launch();
    Check check;
    const Verdict verdict = checker.judge(check);
    EXPECT_EQ(verdict.status, Status::kPassed) << label << verdict.message;
  }

  void expect_right(const Axes& axes, bool every_row = true) {
    make_case(axes);
    expect_right([this] { op.tuned(call()); }, every_row);
  }

  // Of both outputs, after a call on `tensors`.
  std::array<uint64_t, 2> fingerprints(std::span<const Tensor> tensors) {
    for (const Argument output : {kOutput, kWeights}) {
      set_elements(gpu->executor(), tensors[output], kPoisonByte);
    }
    op.tuned({tensors, {}, call().workspace, call().launch});
    const auto of = [&](const Tensor& tensor) {
      return fingerprint(memory->scanner(), static_cast<const std::byte*>(tensor.data),
                         extent_bytes(tensor));
    };
    return {of(tensors[kOutput]), of(tensors[kWeights])};
  }

  const Operator& op = find_operator("nvfp4_attention");
  std::unique_ptr<Device> gpu;
  Problem problem;
  std::optional<CaseMemory> memory;
  std::string label;
  uint64_t seed = 0;
};

TEST_F(Nvfp4AttentionTest, EveryMaskPatternWithEveryHiddenValue) {
  for (const char* mask : {"causal", "padding", "sliding_window", "masked_rows"}) {
    for (const char* hidden : {"lowest", "-inf", "-10000", "-8"}) {
      expect_right(sized(2, 384, 5, 1, {{"mask", mask}, {"hidden_value", hidden}}));
    }
  }
  for (const char* mask : {"zero", "random"}) expect_right(sized(2, 384, 5, 1, {{"mask", mask}}));
}

TEST_F(Nvfp4AttentionTest, AnInputOfZeros) {
  for (const char* input : {"query", "key", "value"}) {
    for (const char* mask : {"causal", "zero"}) {
      expect_right(sized(1, 256, 4, 2, {{"zero_input", input}, {"mask", mask}}));
    }
  }
}

// At a deviation of 100, scores overcome a mask of -10000, so no tile may be skipped.
TEST_F(Nvfp4AttentionTest, TinyAndHugeInputs) {
  for (const double deviation : {1e-20, 1e-3, 100.0}) {
    expect_right(sized(1, 256, 4, 2, {{"deviation", deviation}, {"hidden_value", "-10000"}}));
  }
}

TEST_F(Nvfp4AttentionTest, RandomShapesAndPaddedRows) {
  std::mt19937 random(6);
  const auto up_to = [&](int64_t most) { return static_cast<int64_t>(random() % most) + 1; };
  const std::array masks{"causal", "padding", "sliding_window", "masked_rows", "random"};
  for (int64_t group = 1; group <= 10; ++group) {
    const int64_t kv_heads = up_to(3);
    expect_right(sized(up_to(3), 128 * up_to(5), group * kv_heads, kv_heads,
                       {{"mask", masks.at(group % masks.size())}, {"row_padding", group % 3 * 8}}));
  }
}

TEST_F(Nvfp4AttentionTest, LargeRowsOfMoreThan32Tiles) {
  for (const char* mask : {"causal", "sliding_window", "padding"}) {
    expect_right(sized(1, 4224, 2, 1, {{"mask", mask}}));
  }
}

TEST_F(Nvfp4AttentionTest, LargeBatchesOfSeveralSectionsInOneRoundAndInTwo) {
  for (const char* mask : {"causal", "random"})
    expect_right(sized(5, 512, 35, 7, {{"mask", mask}}));
}

TEST_F(Nvfp4AttentionTest, LargeOutputPast32BitOffsets) {
  if (open_gpu(0)->largest_arena_bytes() < size_t{24} << 30) GTEST_SKIP() << "needs 24 GiB";
  expect_right(sized(13, 2048, 40, 8), false);
}

TEST_F(Nvfp4AttentionTest, AGraphFollowsTheMaskThatIsInItsBuffer) {
  make_case(sized(2, 256, 10, 2));
  expect_right([this] { op.tuned(call()); });
  const Replay replay = gpu->capture([this] { op.tuned(call()); });
  for (const Fill& mask : {normal_fill(), mask_fill(MaskPattern::kSlidingWindow, -INFINITY),
                           mask_fill(MaskPattern::kPadding, -1e9F)}) {
    problem.tensors[kMask].fill = mask;
    expect_right(replay);
  }
}

TEST_F(Nvfp4AttentionTest, LargeCallsRepeatTheirBits) {
  for (const char* mask : {"causal", "random"}) {
    make_case(sized(4, 512, 40, 8, {{"mask", mask}}));
    memory->reset(1);
    const auto first = fingerprints(memory->tensors());
    for (int repeat = 0; repeat < 20; ++repeat) ASSERT_EQ(fingerprints(memory->tensors()), first);
  }
}

TEST_F(Nvfp4AttentionTest, TokenMajorInputsAndABroadcastMaskGiveTheSameBits) {
  make_case(sized(3, 256, 6, 2));
  memory->reset(1);
  const auto dense = fingerprints(memory->tensors());

  // A fill's values depend on positions alone, so the same buffers can take another order.
  std::vector<Tensor> views = memory->tensors();
  for (const Argument input : {kQuery, kKey, kValue}) {
    views[input].strides[1] = kHeadSize;
    views[input].strides[2] = kHeadSize * views[input].shape[1];
  }
  views[kMask].strides[0] = 0;
  const auto refill = [&](std::span<const Tensor> tensors) {
    for (const Argument input : {kQuery, kKey, kValue}) {
      normal_fill()({call(), tensors[input], 100U + input, gpu->executor()});
    }
  };
  refill(memory->tensors());
  const auto head_major = fingerprints(memory->tensors());
  EXPECT_NE(head_major, dense);
  refill(views);
  EXPECT_EQ(fingerprints(views), head_major);
}

}  // namespace
}  // namespace warpmark::nvfp4
