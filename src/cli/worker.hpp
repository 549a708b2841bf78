#pragma once

#include <string>
#include <vector>

namespace warpmark {

// Starts this program again, as a worker on `device`.
std::vector<std::string> native_worker(const std::string& device);

}  // namespace warpmark
