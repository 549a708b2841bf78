// The replies most lately used, while the index is unchanged.
#pragma once

#include <chrono>
#include <cstdint>
#include <list>
#include <mutex>
#include <optional>
#include <unordered_map>

#include "web/http/message.hpp"

namespace warpmark::web {

class ReplyCache {
 public:
  explicit ReplyCache(std::size_t capacity_bytes) : capacity_bytes_(capacity_bytes) {}

  // `generation` is the index's, read before the reply was made.
  std::optional<Reply> find(const std::string& key, std::int64_t generation);
  void keep(const std::string& key, std::int64_t generation, const Reply& reply);

 private:
  struct Entry {
    std::string key;
    std::int64_t generation;
    std::chrono::steady_clock::time_point expiry;
    Reply reply;

    [[nodiscard]] std::size_t bytes() const { return 512 + key.size() + reply.body->capacity(); }
  };

  void drop(std::list<Entry>::iterator entry);

  std::size_t capacity_bytes_;
  std::size_t bytes_ = 0;
  std::mutex mutex_;
  std::list<Entry> entries_;  // The latest used first.
  std::unordered_map<std::string_view, std::list<Entry>::iterator> by_key_;
};

}  // namespace warpmark::web
