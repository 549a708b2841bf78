// Spans between two CUDA events. They run about 3 µs longer than CUPTI's.
#include <cuda.h>

#include <utility>

#include "bench/gpu_timers.hpp"
#include "bench/shared_library.hpp"
#include "core/cuda_check.hpp"

namespace warpmark {
namespace {

using Event = std::unique_ptr<CUevent_st, decltype(&cudaEventDestroy)>;

Event make_event(unsigned flags = cudaEventDefault) {
  cudaEvent_t event = nullptr;
  check_cuda(cudaEventCreateWithFlags(&event, flags), "creating an event");
  return {event, cudaEventDestroy};
}

// The runtime has no way to order an event against all of a context's streams. The driver has.
struct ContextEvents {
  SharedLibrary driver{"libcuda.so.1"};
  decltype(cuCtxRecordEvent)* record = driver.get<decltype(cuCtxRecordEvent)>("cuCtxRecordEvent");
  decltype(cuCtxWaitEvent)* wait = driver.get<decltype(cuCtxWaitEvent)>("cuCtxWaitEvent");
  CUcontext context = nullptr;

  ContextEvents() { check(driver.get<decltype(cuCtxGetCurrent)>("cuCtxGetCurrent")(&context)); }

  static void check(CUresult result) {
    check_cuda(static_cast<cudaError_t>(result), "ordering an event against all streams");
  }
};

class EventTimer : public Timer {
 public:
  EventTimer(TimedStream timed, bool covers_all_streams) : timed_(std::move(timed)) {
    if (covers_all_streams) all_streams_.emplace();
  }

  void time(const std::function<void()>& call) override {
    samples_.emplace_back();
    timed_.set_cache_state();
    check_cuda(cudaEventRecord(start_.get(), timed_.stream), "recording an event");
    if (all_streams_) ContextEvents::check(all_streams_->wait(all_streams_->context, start_.get()));
    call();
    if (all_streams_) {
      ContextEvents::check(all_streams_->record(all_streams_->context, joined_.get()));
      check_cuda(cudaStreamWaitEvent(timed_.stream, joined_.get()), "joining all streams");
    }
    check_cuda(cudaEventRecord(end_.get(), timed_.stream), "recording an event");
    check_cuda(cudaDeviceSynchronize(), "running a timed call");
    float milliseconds = 0;
    check_cuda(cudaEventElapsedTime(&milliseconds, start_.get(), end_.get()), "reading events");
    samples_.back().span_us = milliseconds * 1e3;
  }

  std::vector<Sample> collect() override { return std::exchange(samples_, {}); }

 private:
  TimedStream timed_;
  std::optional<ContextEvents> all_streams_;
  Event start_ = make_event();
  Event joined_ = make_event(cudaEventDisableTiming);
  Event end_ = make_event();
  std::vector<Sample> samples_;
};

}  // namespace

std::unique_ptr<Timer> make_event_timer(TimedStream timed, bool covers_all_streams) {
  return std::make_unique<EventTimer>(std::move(timed), covers_all_streams);
}

}  // namespace warpmark
