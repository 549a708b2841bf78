#pragma once

#include "index/error.hpp"
#include "run/manifest/document.hpp"
#include "run/manifest/rule.hpp"

namespace warpmark::index {

// `body` without its null members, or a Refusal (422) if it then breaks the rule.
inline Document checked_body(const schema::Rule& rule, const Document& body) {
  Document given = body.is_object() ? object_of({}) : body;
  for (const auto& [key, value] : members_of(body)) {
    if (!value.is_null()) put(given, key, value);
  }
  try {
    schema::check_and_normalize(rule, given);
  } catch (const InputError& error) {
    throw Refusal(Refusal::kInvalid, "INVALID_BODY", error.what());
  }
  return given;
}

}  // namespace warpmark::index
