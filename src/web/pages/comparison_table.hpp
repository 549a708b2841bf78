// A reply of index::compare_view as a file: a column for each run.
#pragma once

#include <string>

#include "run/manifest/document.hpp"

namespace warpmark::web {

std::string comparison_csv(const Document& comparison);
std::string comparison_markdown(const Document& comparison);

}  // namespace warpmark::web
