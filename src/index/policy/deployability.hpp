// Whether an implementation can be taken and used: its licence, source and install recipe.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "run/manifest/document.hpp"

namespace warpmark::index {

inline constexpr std::string_view kDeployabilityPolicy = "deployability-v2";

// `text` with its identifiers' case corrected, if it is an SPDX licence expression.
std::optional<std::string> spdx_expression(std::string_view text);

struct Deployability {
  std::optional<std::string> license;
  bool permissive = false;
  bool source_available = false;
  // Of the first build variant.
  std::optional<std::string> install_kind;
  std::optional<std::string> install_command;
  bool pinned = false;
  // Empty when it is deployable.
  std::vector<std::string> obstacles;
};

Deployability assess_deployability(const Document& implementation);
// The digest of an implementation's source file, which its `mirror` label may stand in for.
const Document& source_file_digest(const Document& implementation);

}  // namespace warpmark::index
