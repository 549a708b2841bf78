#pragma once

#include <string>
#include <vector>

#include "run/run.hpp"

namespace warpmark::web {

// A whole HTML file, with its styles inside.
std::string report_page(const std::vector<Run>& runs, const std::string& title);

}  // namespace warpmark::web
