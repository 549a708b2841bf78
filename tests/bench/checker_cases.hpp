#pragma once

#include <gmock/gmock.h>

#include <set>

#include "bench/checker.hpp"
#include "core/minifloat.hpp"
#include "support/test_backends.hpp"

// The checker is one source for CPU and GPU, and so are its tests: the including file defines
// CheckerTest, with kOnGpu.
namespace warpmark {
namespace {  // NOLINT: included once in each binary.

using testing::HasSubstr;

Device& device() {
  return test_device(CheckerTest::kOnGpu);
}

void run_reference(const Call& call) {
  find_operator("rmsnorm").reference(call, {.where = device().executor(), .results = call.tensors});
}

void poke(const Tensor& tensor, int64_t offset, uint16_t bits) {
  copy_from_host(device().executor(), static_cast<uint16_t*>(tensor.data) + offset, &bits, 2);
}

Run judge_kernel(const TestKernel& kernel, const Axes& more_axes = {}) {
  Request request = quick_request("rmsnorm", more_axes);
  request.axes.set("batch_size", int64_t{7});
  request.axes.set("hidden_size", int64_t{769});
  request.protocol.launch = "eager";
  request.backends = {{kPortableBackend}};
  const auto runs =
      measure_kernels(request, device(), {{"suspect", kernel}, {"the next", run_reference}});
  EXPECT_EQ(runs.at(kPortableBackend).status, Status::kPassed);
  EXPECT_EQ(runs.at("the next").status, Status::kPassed) << runs.at("the next").message;
  EXPECT_EQ(runs.at("suspect").timing.has_value(), runs.at("suspect").status == Status::kPassed);
  return runs.at("suspect");
}

// A right kernel, and then one stray store.
Run judge_poke(size_t tensor, int64_t offset, uint16_t bits, const Axes& more_axes = {}) {
  return judge_kernel(
      [&](const Call& call) {
        run_reference(call);
        poke(call.tensors[tensor], offset, bits);
      },
      more_axes);
}

void expect_verdict(const Run& run, Status status, const char* text) {
  EXPECT_EQ(status_name(run.status), status_name(status));
  EXPECT_THAT(run.message, HasSubstr(text));
}

TEST_F(CheckerTest, NamesTheWorstElementAndItsValues) {
  expect_verdict(judge_poke(2, 5 * 769 + 700, BFloat16::encode(99)), Status::kWrongValues,
                 "out[5, 700] is 99 but should be");
  expect_verdict(judge_poke(2, 3, BFloat16::encode(NAN)), Status::kWrongValues, "out[0, 3] is nan");
}

TEST_F(CheckerTest, TellsUnwrittenFromWrong) {
  expect_verdict(judge_poke(2, 7 * 769 - 1, 0xFFFF), Status::kUnwritten, "out[6, 768] was never");
  expect_verdict(judge_kernel([](const Call& /*call*/) {}), Status::kUnwritten, "5383 of 5383");
}

TEST_F(CheckerTest, SeesStrayWrites) {
  expect_verdict(judge_poke(2, 7 * 769, 0xFFFF), Status::kOutOfBounds, "past the end of out");
  expect_verdict(judge_poke(2, -1, 0), Status::kOutOfBounds, "2 bytes before the start of out");
  expect_verdict(judge_poke(1, 769, 0), Status::kOutOfBounds, "past the end of weight");
  expect_verdict(judge_poke(2, 769, 0, {{"row_padding", int64_t{3}}}), Status::kOutOfBounds,
                 "between the rows of out");
  expect_verdict(judge_poke(0, 100, BFloat16::encode(99)), Status::kInputModified, "changed x");
}

TEST_F(CheckerTest, AStrayWriteInAnUncheckedCallIsNotForgotten) {
  int calls = 0;
  const auto suspect = [&](const Call& call) {
    run_reference(call);
    if (++calls == 2) poke(call.tensors[2], 64, 0);
  };
  Request request =
      quick_request("rmsnorm", {{"batch_size", int64_t{1}}, {"hidden_size", int64_t{64}}});
  request.protocol.launch = "eager";
  request.sampling.warmups = 1;
  const auto run = measure_kernels(request, device(), {{"suspect", suspect}}).at("suspect");
  EXPECT_THAT(run.notes, testing::Contains(HasSubstr("once wrote past the end of out")));
}

TEST_F(CheckerTest, TinyOutputsAreNoExcuse) {
  for (const float answer : {0.0F, 1e-6F}) {
    const warpmark::Run run = judge_kernel(
        [&](const Call& call) {
          constant_fill(answer)({call, call.tensors[2], 0, device().executor()});
        },
        {{"weight_value", 1e-4}});
    EXPECT_EQ(run.status, Status::kWrongValues) << answer;
  }
}

TEST_F(CheckerTest, AStoredAnswerFailsOnNewInputs) {
  std::vector<uint8_t> stored;
  const warpmark::Run run = judge_kernel([&](const Call& call) {
    const Tensor& out = call.tensors[2];
    if (stored.empty()) {
      run_reference(call);
      stored.resize(extent_bytes(out));
      copy_to_host(device().executor(), stored.data(), out.data, stored.size());
    }
    copy_from_host(device().executor(), out.data, stored.data(), stored.size());
  });
  expect_verdict(run, Status::kWrongValues, "in a timed call on new inputs");
}

TEST_F(CheckerTest, NoTwoRoundsShareInputsAndInPlaceOperandsAreFresh) {
  std::multiset<std::vector<uint16_t>> seen;
  const auto spy = [&](const Call& call) {
    std::vector<uint16_t> residual(64);
    copy_to_host(device().executor(), residual.data(), call.tensors[1].data, 128);
    seen.insert(residual);
    for (const uint16_t bits : residual) EXPECT_LT(std::abs(BFloat16::decode(bits)), 24);
    find_operator("fused_add_rmsnorm")
        .reference(call, {.where = device().executor(), .results = call.tensors});
  };
  Request request = quick_request("fused_add_rmsnorm",
                                  {{"batch_size", int64_t{1}}, {"hidden_size", int64_t{64}}});
  request.protocol.launch = "eager";
  request.sampling.count = 50;
  EXPECT_EQ(measure_kernels(request, device(), {{"spy", spy}}).at("spy").status, Status::kPassed);
  EXPECT_GT(seen.size(), 50);
  for (const auto& values : seen) EXPECT_EQ(seen.count(values), 1);
}

TEST_F(CheckerTest, NonFiniteValuesMustAgreeInKind) {
  const auto matches = [](float got, float want) {
    std::byte* memory = device().arena(kScanScratchBytes + 512);
    const std::array<float, 2> values{got, want};
    copy_from_host(device().executor(), memory, values.data(), sizeof(values));
    return compare({device().executor(), memory + 256}, dense_tensor(memory, DType::kFloat32, {1}),
                   {dense_tensor(memory + 4, DType::kFloat32, {1})})
               .bad == 0;
  };
  EXPECT_TRUE(matches(-INFINITY, -INFINITY));
  for (const float got : {0.0F, -3e38F, INFINITY, NAN})
    EXPECT_FALSE(matches(got, -INFINITY)) << got;
  for (const float got : {NAN, INFINITY, -INFINITY}) EXPECT_FALSE(matches(got, 1)) << got;
  EXPECT_FALSE(matches(1, NAN));
}

TEST_F(CheckerTest, ACostlyOracleSamplesRowsAndStillSeesTheEndsAndPoison) {
  const Operator& op = find_operator("rmsnorm");
  Problem problem = op.describe(
      complete_axes(op.axes, {{"batch_size", int64_t{5000}}, {"hidden_size", int64_t{8}}}), 0);
  problem.flops = 1e15;
  CaseMemory memory(device(), op, problem, {0});
  const auto verdict = [&](bool full, int64_t row, uint16_t bits) {
    Checker checker(memory, full);
    checker.expect(1);
    run_reference(memory.call(0, {}));
    poke(memory.tensors()[2], row * 8, bits);
    Check check;
    const Status status = checker.judge(check).status;
    EXPECT_EQ(check.compared_rows == 5000, full);
    return status;
  };
  const uint16_t wrong = BFloat16::encode(99);
  EXPECT_EQ(verdict(false, 0, wrong), Status::kWrongValues);
  EXPECT_EQ(verdict(false, 4999, wrong), Status::kWrongValues);
  EXPECT_EQ(verdict(false, 3333, 0xFFFF), Status::kUnwritten);
  EXPECT_EQ(verdict(true, 3333, wrong), Status::kWrongValues);
}

}  // namespace
}  // namespace warpmark
