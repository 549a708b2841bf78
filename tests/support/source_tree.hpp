#pragma once

#include <filesystem>

namespace warpmark {

// The checkout that the tests were built from. It is absent where they run from a bundle.
std::filesystem::path source_tree();

}  // namespace warpmark
