// The GPU programming techniques that a source file shows signs of.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace warpmark::index {

enum class SourceLanguage : std::uint8_t { kPython, kCpp, kText };
SourceLanguage language_of_media_type(std::string_view media_type);
const char* name_of(SourceLanguage language);

// `source` with comments and docstrings overwritten by spaces, so that positions are unchanged.
// Other strings stay, since kernels are often embedded in them, less the C++ comments in those.
std::string without_comments(std::string_view source, SourceLanguage language);

struct Technique {
  std::string trait;
  std::optional<std::string> value;
  int line = 0;  // From 1.
  std::string evidence;
};

// The first sign of each trait, by trait name.
std::vector<Technique> detect_techniques(std::string_view source, SourceLanguage language);

}  // namespace warpmark::index
