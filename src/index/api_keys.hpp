// Bearer tokens. Only their digests are stored, and no export includes them.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "index/index.hpp"

namespace warpmark::index {

struct ApiKey {
  std::string name;
  std::vector<std::string> scopes;
  std::int64_t daily_quota = 0;
  std::int64_t used_today = 0;
};

// Returns the token ("ki_..."), which cannot be had again. Replaces any key of the same name.
std::string create_api_key(Index& index, const ApiKey& key);
// Returns whether there was such a key.
bool revoke_api_key(Index& index, std::string_view name);
// Counts one use. Gives nothing for an unknown token, and throws Refusal (429) past the quota.
std::optional<ApiKey> use_api_key(Index& index, std::string_view token);

}  // namespace warpmark::index
