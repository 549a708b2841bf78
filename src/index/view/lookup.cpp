#include "index/view/lookup.hpp"

#include <fmt/format.h>

#include "run/manifest/names.hpp"

namespace warpmark::index {

void throw_not_found(const char* code, std::string_view what, std::string_view name) {
  throw Refusal(Refusal::kNotFound, code,
                fmt::format("the index has no {} \"{}\"", what, first_characters(name, 200)));
}

std::int64_t run_key(Index& index, std::string_view name) {
  const std::string text = lowercased(trimmed(name));
  if (is_uuid(text)) {
    if (const auto key = index.integer("SELECT key FROM runs WHERE id = ?", {text})) return *key;
  }
  const std::string digest = text.starts_with("sha256:") ? text : "sha256:" + text;
  Cursor match =
      index.query("SELECT key FROM runs WHERE digest BETWEEN ?1 AND ?1 || 'g'", {digest});
  if (digest.size() < std::size("sha256:1234567") || !match.next())
    throw_not_found("RUN_NOT_FOUND", "run", name);
  const std::int64_t key = match.integer(0);
  if (match.next()) {
    throw Refusal(Refusal::kMalformed, "AMBIGUOUS_ID",
                  fmt::format("several runs start with {}: give more digits", text));
  }
  return key;
}

std::int64_t implementation_key(Index& index, std::string_view name) {
  const auto key = index.integer(
      "SELECT key FROM implementations WHERE slug = ?1 OR id = ?1 OR digest = ?1", {name});
  if (!key) throw_not_found("IMPLEMENTATION_NOT_FOUND", "implementation", name);
  return *key;
}

std::int64_t operation_key(Index& index, std::string_view name) {
  auto key =
      index.integer("SELECT key FROM operations WHERE slug = ?1 OR id = ?1 OR digest = ?1", {name});
  if (!key) {
    key = index.integer(
        R"(
    SELECT operation FROM operation_names WHERE folded = ? AND kind IN ('slug', 'alias')
    ORDER BY kind DESC, operation DESC)",
        {folded(name)});
  }
  if (!key) throw_not_found("OPERATION_NOT_FOUND", "operation", name);
  return *key;
}

}  // namespace warpmark::index
