// Who may ask, and how often.
#pragma once

#include <cstdint>
#include <map>
#include <mutex>
#include <string>
#include <vector>

#include "web/http/message.hpp"

namespace warpmark::web {

struct AccessRules {
  std::vector<std::string> hosts;    // Names of this server, besides localhost and IP addresses.
  std::vector<std::string> origins;  // Other sites whose scripts may call it, or "*".
  std::int64_t requests_per_second = 0;  // For each client address.
};

class Guard {
 public:
  explicit Guard(AccessRules rules);

  // Throws a Problem for another site's request, or one too many.
  void admit(const Request& request);
  [[nodiscard]] bool shares_with(const std::string& origin) const;

 private:
  void count(const std::string& client);

  AccessRules rules_;
  std::mutex mutex_;
  std::int64_t second_ = 0;
  std::map<std::string, std::int64_t> requests_this_second_;
};

}  // namespace warpmark::web
