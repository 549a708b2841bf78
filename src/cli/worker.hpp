#pragma once

#include <string>
#include <vector>

#include "cli/bench_cases.hpp"

namespace warpmark {

// Starts this program again, as a worker on `device`.
std::vector<std::string> native_worker(const std::string& device);

// Python, if a backend needs it and this program's own package loads. The interpreter is
// $WARPMARK_PYTHON, or else python3.
std::vector<std::string> worker_for(const BenchPlan& plan);

}  // namespace warpmark
