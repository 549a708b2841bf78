#pragma once

#include <string>
#include <vector>

#include "bench/sampler.hpp"
#include "run/run.hpp"

namespace warpmark {

// A backend by name, or a user's kernel.
struct BackendChoice {
  std::string name;
  std::string file;  // for a user's kernel
  std::vector<std::string> compiler_flags;
};

// One case, and how to measure it.
struct Request {
  std::string routine;
  Axes axes;
  std::vector<BackendChoice> backends;  // ours is added if it is missing
  Protocol protocol{.timer = "cupti", .cache = "read", .launch = "graph"};
  SamplingRule sampling;
  uint64_t seed = 42;
  bool full_check = false;
  bool allow_slow = false;
  bool batch_invariant = false;
  double timeout_seconds = 30;  // for one step of one backend
  // Backends that took an earlier worker down with them. Their Runs are passed through.
  std::vector<Run> settled;
};

void to_json(Json& json, const Request& request);
void from_json(const Json& json, Request& request);

}  // namespace warpmark
