// An open index file. Read it with index/views.hpp and index/search/search.hpp; write to it with
// index/store/publisher.hpp and index/annotations.hpp. Give each thread its own: readers never
// wait.
#pragma once

#include <chrono>
#include <cstdint>
#include <filesystem>
#include <string>

#include "index/error.hpp"
#include "index/search/word_memo.hpp"
#include "index/store/database.hpp"

namespace warpmark::index {

// `option` unless it is empty, then $WARPMARK_INDEX, then index.sqlite in the XDG data folder.
std::filesystem::path index_path(const std::string& option);

class Index : public Database {
 public:
  enum IfMissing : std::uint8_t { kCreate, kTreatAsEmpty };

  // `patience` is how long a write waits for other writers before it throws StorageError.
  Index(const std::filesystem::path& path, IfMissing if_missing,
        std::chrono::milliseconds patience = std::chrono::minutes(10));

  // Grows with every write that can change a reply, by any process: a key for caches.
  std::int64_t generation();
  // Commits a write that can change a reply.
  void commit_change(Transaction& transaction);

  WordMemo word_memo;
};

// A UUIDv7.
std::string new_id();
bool is_uuid(std::string_view text);
// Tells this machine from others without naming it.
const std::string& machine_fingerprint();

}  // namespace warpmark::index
