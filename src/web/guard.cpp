#include "web/guard.hpp"

#include <fmt/format.h>
#include <re2/re2.h>

#include <algorithm>
#include <chrono>

#include "run/manifest/names.hpp"

namespace warpmark::web {
namespace {

bool lists(const std::vector<std::string>& names, std::string_view name) {
  return std::find(names.begin(), names.end(), name) != names.end();
}

// Another site can point a name of its own at this server, but not an address. Any port will do,
// so that a forwarded one works.
bool is_ours(const std::string& host, const std::vector<std::string>& names) {
  static const RE2 kHost(R"((?:localhost|\d+(?:\.\d+){3}|\[[0-9a-f:.]+\]|([\w.-]+))(?::\d+)?)");
  std::string name;
  return RE2::FullMatch(lowercased(host), kHost, &name) && (name.empty() || lists(names, name));
}

}  // namespace

Guard::Guard(AccessRules rules) : rules_(std::move(rules)) {
  static const RE2 kOrigin(R"(\*|https?://[^/\s]+)");
  for (std::string& host : rules_.hosts) host = lowercased(host);
  for (std::string& origin : rules_.origins) {
    origin = lowercased(origin);
    if (!RE2::FullMatch(origin, kOrigin)) {
      throw InputError(fmt::format("'{}' is not an origin, such as https://example.org", origin));
    }
  }
}

void Guard::admit(const Request& request) {
  if (!is_ours(request.host, rules_.hosts)) {
    throw Problem(403, "HOST_NOT_ALLOWED",
                  "this server does not go by that Host; --allow-host adds a name");
  }
  const std::string& origin = request.origin;
  if (!origin.empty() && origin != "http://" + request.host &&
      origin != "https://" + request.host && !shares_with(origin)) {
    throw Problem(403, "ORIGIN_NOT_ALLOWED",
                  "other sites may not call this server; --allow-origin adds one");
  }
  count(request.client);
}

bool Guard::shares_with(const std::string& origin) const {
  return !origin.empty() && (lists(rules_.origins, "*") || lists(rules_.origins, origin));
}

void Guard::count(const std::string& client) {
  const std::scoped_lock lock(mutex_);
  const std::int64_t second =
      std::chrono::steady_clock::now().time_since_epoch() / std::chrono::seconds(1);
  if (std::exchange(second_, second) != second) requests_this_second_.clear();
  if (++requests_this_second_[client] > rules_.requests_per_second) {
    throw Problem(429, "RATE_LIMITED",
                  fmt::format("a client may make {} requests a second; --rate-limit changes that",
                              rules_.requests_per_second));
  }
}

}  // namespace warpmark::web
