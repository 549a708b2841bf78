// Strict readers for JSON and YAML 1.2. Both throw InputError for a syntax error, a duplicate key
// or input past a limit.
#pragma once

#include <cstddef>
#include <string_view>
#include <vector>

#include "run/manifest/document.hpp"

namespace warpmark {

inline constexpr std::size_t kMaxNesting = 64;
inline constexpr std::size_t kMaxObjectMembers = 4096;
inline constexpr std::size_t kMaxYamlAliases = 100;
// Holds for the text, and again for the documents with their aliases expanded.
inline constexpr std::size_t kMaxYamlBytes = std::size_t{1} << 20;

Document parse_strict_json(std::string_view text);
// One value for each document that is not empty, with scalars typed by the core schema.
std::vector<Document> parse_strict_yaml(std::string_view text);

}  // namespace warpmark
