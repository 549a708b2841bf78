#pragma once

#include <string>
#include <vector>

#include "run/run.hpp"

namespace warpmark {

using CaseRuns = std::vector<Run>;  // one case, a Run for each backend

// A table for each stretch of cases that share a suite, a routine and a protocol.
std::string run_tables(const std::vector<CaseRuns>& cases);

// FlashInfer's line for a Run with a timing, in milliseconds.
std::string perf_line(const Run& run);

}  // namespace warpmark
