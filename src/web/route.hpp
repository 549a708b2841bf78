// What the API and the pages have in common: a table of routes, and a call to one.
#pragma once

#include <cstdint>
#include <span>
#include <string_view>

#include "index/api_keys.hpp"
#include "index/views.hpp"
#include "web/http/message.hpp"

namespace warpmark::web {

inline constexpr std::string_view kApiPrefix = "/api/v1";
inline constexpr const char* kSubmitScope = "submissions:write";
inline constexpr const char* kMaintainScope = "corrections:write";

struct Call {
  index::Index& index;
  const Request& request;
  std::string name;   // What stands for {} in the route's path.
  index::ApiKey key;  // For a route with a scope.

  [[nodiscard]] std::string query(std::string_view parameter_name) const {
    return parameter(request.query, parameter_name);
  }
  [[nodiscard]] index::Page page() const;
  [[nodiscard]] index::RunFilter run_filter() const;
};

struct Route {
  std::string_view method;
  std::string_view path;
  Reply (*answer)(const Call&);
  // What the token must allow; "" for any token. Only routes with a scope can write.
  const char* scope = nullptr;
};

// Paths are below kApiPrefix.
std::span<const Route> api_routes();
std::span<const Route> page_routes();

Reply json_reply(const Document& document, int status = 200);
Reply as_download(Reply reply, std::string_view file_name);
Reply error_page(const Problem& problem);

}  // namespace warpmark::web
