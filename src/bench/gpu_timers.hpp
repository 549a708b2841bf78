#pragma once

#include <functional>
#include <memory>

#include "bench/timer.hpp"

namespace warpmark {

struct TimedStream {
  Stream stream = nullptr;
  std::function<void()> set_cache_state;  // queues its work on `stream`
};

// Throws Unsupported, with the reason, unless CUPTI loads and traces a kernel.
void require_cupti(Stream stream);
std::unique_ptr<Timer> make_cupti_timer(TimedStream timed);

// A graph's work is all on the stream. An eager call's may be on any.
std::unique_ptr<Timer> make_event_timer(TimedStream timed, bool covers_all_streams);

}  // namespace warpmark
