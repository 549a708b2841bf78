#pragma once

#include <array>
#include <optional>
#include <string>

#include "core/card.hpp"
#include "ops/operator.hpp"

namespace warpmark {

struct Rates {
  double bytes_per_second = 0;
  std::array<double, 3> flops_per_second{};  // by MathUnit; 0 where it is not known
};

struct Ceilings {
  Rates attainable;  // what the best kernels reach
  Rates peak;        // what the hardware cannot pass
  double l2_bytes = 0;
};

Ceilings ceilings_of(const std::string& name, const Card& card, double memory_bytes_per_second,
                     double highest_clock_hz);

// A launch with one cold load, plus the longer of moving the bytes and doing the arithmetic.
double floor_us(const Problem& problem, const Ceilings& ceilings);

// Says so if no kernel could do the work in this time.
std::optional<std::string> impossible_rate(const Problem& problem, const Ceilings& ceilings,
                                           double time_us);

}  // namespace warpmark
