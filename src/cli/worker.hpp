#pragma once

#include <optional>
#include <string>
#include <vector>

#include "cli/bench_cases.hpp"

namespace warpmark {

// Starts this program again, as a worker on `device`.
std::vector<std::string> native_worker(const std::string& device);

// Python, if a backend needs it and python_command() can be had.
std::vector<std::string> worker_for(const BenchPlan& plan);

// Calls main(argument) in a module of this program's own package, if that loads. The interpreter is
// $WARPMARK_PYTHON, or else python3.
std::optional<std::vector<std::string>> python_command(const std::string& module,
                                                       const std::string& argument);

}  // namespace warpmark
