#include "index/api_keys.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <openssl/rand.h>

#include <array>

#include "run/manifest/canonical.hpp"
#include "run/manifest/instant.hpp"

namespace warpmark::index {

std::string create_api_key(Index& index, const ApiKey& key) {
  std::array<unsigned char, 24> secret{};
  if (RAND_bytes(secret.data(), secret.size()) != 1) throw Error("no random bytes for a token");
  std::string token = fmt::format("ki_{:02x}", fmt::join(secret, ""));
  index.execute(
      R"(
    INSERT OR REPLACE INTO api_keys (name, token_digest, scopes, daily_quota)
    VALUES (?, ?, ?, ?))",
      {key.name, digest_of_bytes(token), key.scopes, key.daily_quota});
  return token;
}

bool revoke_api_key(Index& index, std::string_view name) {
  return index.execute("DELETE FROM api_keys WHERE name = ?", {name}) > 0;
}

std::optional<ApiKey> use_api_key(Index& index, std::string_view token) {
  const std::string digest = digest_of_bytes(token);
  // Looked up first, so that a wrong token never takes the write lock.
  if (!index.integer("SELECT 1 FROM api_keys WHERE token_digest = ?", {digest}))
    return std::nullopt;
  Transaction transaction(index, Transaction::kWrite);
  const Document row = index.first(
      R"(
    UPDATE api_keys SET used = iif(day = ?2, used + 1, 1), day = ?2 WHERE token_digest = ?1
    RETURNING name, scopes AS "scopes:json", daily_quota, used)",
      {digest, instant_now().substr(0, 10)});
  if (row.is_null()) return std::nullopt;
  ApiKey key{text_at(row, "name"), strings_of(field(row, "scopes")),
             integer_of(field(row, "daily_quota")).value_or(0),
             integer_of(field(row, "used")).value_or(0)};
  if (key.used_today > key.daily_quota) {
    throw Refusal(Refusal::kOverLimit, "QUOTA_EXCEEDED",
                  fmt::format("this key allows {} requests a day", key.daily_quota));
  }
  transaction.commit();
  return key;
}

}  // namespace warpmark::index
