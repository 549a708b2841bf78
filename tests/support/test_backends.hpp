#pragma once

#include <functional>
#include <map>
#include <string>

#include "bench/measure.hpp"

namespace warpmark {

// The CPU, or cuda:0, opened once for all tests.
Device& test_device(bool gpu);

// Checks and briefly times `routine` on the device's default backend.
Request quick_request(std::string routine, Axes axes);

using TestKernel = std::function<void(const Call&)>;

// The Runs of these kernels by name, measured beside the default backend.
std::map<std::string, Run> measure_kernels(Request request, Device& device,
                                           const std::map<std::string, TestKernel>& kernels);

}  // namespace warpmark
