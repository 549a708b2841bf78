#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace warpmark {

// Splits as a POSIX shell would, with quotes, backslashes and comments but no expansion.
// Throws InputError for an unclosed quote.
std::vector<std::string> split_words(std::string_view line);

// The inverse, and safe to paste into a shell.
std::string join_words(std::span<const std::string> words);

}  // namespace warpmark
