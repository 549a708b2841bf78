#pragma once

#include <string_view>
#include <vector>

namespace warpmark {

struct TextLine {
  int number = 0;  // from 1
  std::string_view text;
};

// The trimmed lines of a UTF-8 file, less its BOM, blank lines and lines that start with '#'.
// Throws an InputError that names `source` for UTF-16 or binary data.
std::vector<TextLine> content_lines(std::string_view text, std::string_view source);

}  // namespace warpmark
