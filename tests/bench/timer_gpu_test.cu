// What the timers count. The bounds tell one behaviour from another; they are not speed targets.
#include <gmock/gmock.h>

#include <cuda/annotated_ptr>
#include <cuda/std/chrono>

#include "support/gpu_test.hpp"
#include "support/test_backends.hpp"

namespace warpmark {
namespace {

using testing::Contains;
using testing::HasSubstr;
using TimerTest = GpuTest;

__global__ void spin(int microseconds) {
  using Clock = cuda::std::chrono::system_clock;
  const auto end = Clock::now() + cuda::std::chrono::microseconds(microseconds);
  while (Clock::now() < end) {
  }
}

// Dependent loads, whose latency tells L2 from memory.
__global__ void chase(const unsigned* words, int count, unsigned* never) {
  unsigned zero = 0;
  for (int word = 0; word < count; word += 1024) zero = __ldcg(words + word + zero) == 0xFFFFFFFF;
  if (zero != 0) *never = 0;
  // Asks L2 to keep them for the next call, which it must not get away with.
  for (int word = 0; word < count; word += 1024) {
    cuda::apply_access_property(words + word, sizeof(unsigned),
                                cuda::access_property::persisting{});
  }
}

struct SideStream {
  cudaStream_t stream = nullptr;
  SideStream() { cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking); }
  ~SideStream() { cudaStreamDestroy(stream); }
};

Run measure_one(Request request, const TestKernel& kernel) {
  request.sampling = {9, 1};
  return measure_kernels(request, test_device(true), {{"suspect", kernel}}).at("suspect");
}

Request small_norm() {
  return quick_request("rmsnorm", {{"batch_size", int64_t{4}}, {"hidden_size", int64_t{256}}});
}

void run_reference(const Call& call, Stream stream) {
  find_operator("rmsnorm").reference(call, {.where = {true, stream}, .results = call.tensors});
}

TEST_F(TimerTest, CountsWorkOnACallablesOwnStream) {
  const SideStream side;
  for (const char* timer : {"cupti", "events"}) {
    Request request = small_norm();
    request.protocol.timer = timer;
    const auto run = measure_one(request, [&](const Call& call) {
      spin<<<1, 1, 0, side.stream>>>(250);
      run_reference(call, side.stream);
    });
    ASSERT_EQ(run.status, Status::kPassed) << run.message;
    EXPECT_EQ(run.protocol.timer, timer);
    EXPECT_EQ(run.protocol.launch, "eager");
    EXPECT_GT(run.timing->median_us, 248) << timer;
  }
}

TEST_F(TimerTest, ALaunchThatEscapesCaptureIsTimedWholeWithoutAGraph) {
  const SideStream side;
  const auto runs =
      measure_kernels(small_norm(), test_device(true), {{"suspect", [&](const Call& call) {
                                                           spin<<<1, 1, 0, call.launch.stream>>>(1);
                                                           spin<<<1, 1, 0, side.stream>>>(100);
                                                           run_reference(call, side.stream);
                                                         }}});
  for (const auto& [name, run] : runs) {
    ASSERT_EQ(run.status, Status::kPassed) << name << ": " << run.message;
    EXPECT_EQ(run.protocol.launch, "eager");
    EXPECT_THAT(run.notes, Contains(HasSubstr("suspect cannot be captured")));
  }
  EXPECT_GT(runs.at("suspect").timing->median_us, 98);
}

TEST_F(TimerTest, ACallableThatSynchronisesIsTimedEagerlyWithItsGaps) {
  const auto run = measure_one(small_norm(), [](const Call& call) {
    spin<<<1, 1, 0, call.launch.stream>>>(50);
    cudaStreamSynchronize(call.launch.stream);
    usleep(500);
    run_reference(call, call.launch.stream);
  });
  ASSERT_EQ(run.status, Status::kPassed) << run.message;
  EXPECT_EQ(run.protocol.launch, "eager");
  EXPECT_GT(run.timing->host_us, 500);
  EXPECT_GT(*run.timing->busy_us, 48);
  EXPECT_GT(run.timing->median_us - *run.timing->busy_us, 500);
}

TEST_F(TimerTest, OneMegabyteIsOutOfL2ForEveryReplay) {
  constexpr int kWords = 1 << 18;
  const auto samples = [](const char* cache) {
    Request request = quick_request("read", {{"bytes", int64_t{4} * kWords}});
    request.protocol.cache = cache;
    const auto run = measure_one(request, [](const Call& call) {
      auto* words = static_cast<unsigned*>(call.tensors[0].data);
      chase<<<1, 1, 0, call.launch.stream>>>(words, kWords, words);
      find_operator("read").tuned(call);
    });
    EXPECT_EQ(run.protocol, (Protocol{"cupti", cache, "graph"}));
    return run.timing.value();
  };
  const double warm_us = samples("warm").median_us;
  for (const char* cache : {"read", "write"}) {
    EXPECT_THAT(samples(cache).samples_us, testing::Each(testing::Gt(1.3 * warm_us))) << cache;
  }
}

}  // namespace
}  // namespace warpmark
