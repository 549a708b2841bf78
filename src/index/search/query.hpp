// The query language: `rmsnorm B200 bf16 [2048,4096] trust:reproducible`.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "index/policy/ranking.hpp"
#include "run/manifest/document.hpp"

namespace warpmark::index {

inline constexpr std::size_t kMaxQueryBytes = 1000;

// Lowercase throughout. An empty member asks for nothing.
struct Query {
  std::vector<std::string> words;  // They name the operation.
  std::string family;
  std::string model;
  std::string gpu;
  std::string architecture;
  std::set<std::string> dtypes;
  std::vector<std::int64_t> shape;
  std::map<std::string, std::int64_t> axes;
  std::string layout;
  std::string framework;
  std::string language;
  std::string cuda;
  std::optional<Evidence> trust;
  std::string license;
  std::optional<bool> source;
  std::optional<bool> installable;
  std::set<std::string> techniques;

  bool operator==(const Query&) const = default;
};

struct QueryProblem {
  std::string token;
  std::string message;
};

// A token that makes no sense is left out and added to `problems`. Throws Refusal only for text
// longer than kMaxQueryBytes.
Query parse_query(std::string_view text, std::vector<QueryProblem>& problems);
// Text that parses to the same query.
std::string to_text(const Query& query);
std::string shape_text(const std::vector<std::int64_t>& shape);

}  // namespace warpmark::index
