#pragma once

#include <cstddef>
#include <string_view>

#include "run/manifest/document.hpp"

namespace warpmark::index {

inline constexpr std::size_t kMaxDiffLines = 1200;

// {lines[{kind: add|del|ctx, text}], truncated}, with three lines of context round each change and
// a "⋯" line of context between distant ones.
Document line_diff(std::string_view before, std::string_view after);

}  // namespace warpmark::index
