// Requests and replies, free of the HTTP library.
#pragma once

#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "warpmark/error.hpp"

namespace warpmark::web {

// Of a query string or a form, decoded.
using Parameters = std::multimap<std::string, std::string, std::less<>>;

// The first value, or "".
inline std::string parameter(const Parameters& parameters, std::string_view name) {
  const auto found = parameters.lower_bound(name);
  return found != parameters.end() && found->first == name ? found->second : "";
}

struct Request {
  std::string method;  // HEAD arrives as GET.
  std::string path;    // Decoded.
  std::string target;  // The path and query, as they were sent.
  std::string client;  // An IP address.
  std::string host;
  std::string origin;
  std::string authorization;
  Parameters query;
  Parameters form;
  std::string body;
};

struct Reply {
  Reply(int status_code, std::string type, std::string text)
      : status(status_code),
        content_type(std::move(type)),
        body(std::make_shared<const std::string>(std::move(text))) {}

  int status;
  std::string content_type;
  std::shared_ptr<const std::string> body;  // Shared with the cache.
  std::vector<std::pair<std::string, std::string>> headers;
};

// A request that is turned down. `code` is such as "TOKEN_REQUIRED".
class Problem : public Error {
 public:
  Problem(int status_code, const char* name, const std::string& detail)
      : Error(detail), status(status_code), code(name) {}

  int status;
  const char* code;
  std::string id;  // Ties a reply to a line in the log.
};

}  // namespace warpmark::web
