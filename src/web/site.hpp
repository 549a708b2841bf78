// Takes a request to its route: past the guard, the token check and the cache.
#pragma once

#include <filesystem>

#include "web/guard.hpp"
#include "web/index_pool.hpp"
#include "web/reply_cache.hpp"
#include "web/route.hpp"

namespace warpmark::web {

class Site {
 public:
  Site(const std::filesystem::path& index_file, AccessRules rules, std::size_t cache_bytes);

  Reply answer(const Request& request);
  [[nodiscard]] Reply refuse(const Request& request, Problem problem) const;

 private:
  Reply dispatch(const Request& request);
  Reply read(const Route& route, const Request& request, std::string name);
  Reply write(const Route& route, const Request& request, std::string name);
  [[nodiscard]] Reply with_policies(const Request& request, Reply reply) const;

  Guard guard_;
  // Apart, so that a cached reply never waits for one being made, nor a read for an export or for
  // the write lock.
  IndexPool watcher_;
  IndexPool readers_;
  IndexPool exporter_;
  IndexPool writer_;
  ReplyCache cache_;
};

}  // namespace warpmark::web
