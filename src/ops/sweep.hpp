#pragma once

#include <string_view>
#include <vector>

#include "ops/axes.hpp"

namespace warpmark {

// The values that `text` gives an axis: one, or a comma-separated list whose items may be ranges.
// FIRST:LAST counts up by 1, FIRST:LAST:N by N, and FIRST:LAST:xN multiplies. Throws InputError.
std::vector<AxisValue> parse_sweep(const Axis& axis, std::string_view text);

}  // namespace warpmark
