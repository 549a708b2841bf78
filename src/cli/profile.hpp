#pragma once

#include "cli/bench_cases.hpp"

namespace warpmark {

// `bench --profile`: runs this program again under Nsight Compute, where it makes one checked call
// of each backend with the profiler on. Returns the exit status.
int profile_case(Arguments arguments, const BenchPlan& plan);

}  // namespace warpmark
