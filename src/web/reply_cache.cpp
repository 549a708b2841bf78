#include "web/reply_cache.hpp"

namespace warpmark::web {
namespace {

// Replies also depend on the date: what is stale, and the feed's window.
constexpr std::chrono::minutes kLifetime(5);

}  // namespace

std::optional<Reply> ReplyCache::find(const std::string& key, std::int64_t generation) {
  const std::scoped_lock lock(mutex_);
  const auto found = by_key_.find(key);
  if (found == by_key_.end()) return std::nullopt;
  const auto entry = found->second;
  if (entry->generation != generation || entry->expiry < std::chrono::steady_clock::now()) {
    return std::nullopt;
  }
  entries_.splice(entries_.begin(), entries_, entry);
  return entry->reply;
}

void ReplyCache::keep(const std::string& key, std::int64_t generation, const Reply& reply) {
  Entry entry{key, generation, std::chrono::steady_clock::now() + kLifetime, reply};
  if (entry.bytes() > capacity_bytes_) return;
  const std::scoped_lock lock(mutex_);
  if (const auto old = by_key_.find(key); old != by_key_.end()) drop(old->second);
  bytes_ += entry.bytes();
  entries_.push_front(std::move(entry));
  by_key_.emplace(entries_.front().key, entries_.begin());
  while (bytes_ > capacity_bytes_) drop(std::prev(entries_.end()));
}

void ReplyCache::drop(std::list<Entry>::iterator entry) {
  bytes_ -= entry->bytes();
  by_key_.erase(entry->key);
  entries_.erase(entry);
}

}  // namespace warpmark::web
