#include "index/index.hpp"

#include <fmt/format.h>
#include <re2/re2.h>

#include <algorithm>
#include <cstdlib>
#include <random>
#include <thread>

#include "index/machine.hpp"
#include "index/store/schema.hpp"
#include "run/files.hpp"
#include "run/manifest/instant.hpp"

namespace warpmark::index {
namespace {

namespace fs = std::filesystem;

// Absolute, so that SQLite reads no name as a URI or as ":memory:".
std::string file_to_open(const fs::path& path, Index::IfMissing if_missing) {
  if (if_missing == Index::kTreatAsEmpty && !fs::exists(path)) return "";
  const fs::path file = fs::absolute(path);
  std::error_code error;
  fs::create_directories(file.parent_path(), error);
  if (error) throw StorageError(fmt::format("index {}: {}", file.string(), error.message()), false);
  return file.string();
}

}  // namespace

fs::path index_path(const std::string& option) {
  if (!option.empty()) return option;
  const char* named = std::getenv("WARPMARK_INDEX");
  if (named != nullptr && *named != '\0') return named;
  return xdg_folder("XDG_DATA_HOME", ".local/share") / "index.sqlite";
}

Index::Index(const fs::path& path, IfMissing if_missing, std::chrono::milliseconds patience)
    : Database(file_to_open(path, if_missing)) {
  execute_script(fmt::format("PRAGMA busy_timeout = {}", patience.count()));
  // Switching a new file to WAL does not wait for another process that is doing the same.
  const auto deadline = std::chrono::steady_clock::now() + patience;
  while (true) {
    try {
      migrate(*this, schema_steps(), path.string());
      break;
    } catch (const StorageError& error) {
      if (!error.busy() || std::chrono::steady_clock::now() > deadline) throw;
      std::this_thread::sleep_for(std::chrono::milliseconds(2));
    }
  }
  execute_script(
      "PRAGMA synchronous = FULL; PRAGMA secure_delete = OFF; PRAGMA temp_store = MEMORY;"
      "PRAGMA mmap_size = 2000000000; PRAGMA journal_size_limit = 8000000");
}

std::int64_t Index::generation() {
  return integer("SELECT value FROM generation").value_or(0);
}

void Index::commit_change(Transaction& transaction) {
  execute("UPDATE generation SET value = value + 1");
  transaction.commit();
}

std::string new_id() {
  thread_local std::mt19937_64 random([] {
    std::random_device device;
    return std::uint64_t{device()} << 32 | device();
  }());
  // Ids order the runs of one instant, so within a millisecond they count up (RFC 9562, 6.2).
  thread_local std::uint64_t tick = 0;
  tick = std::max(tick + 1, static_cast<std::uint64_t>(now_milliseconds()) << 12);
  return fmt::format("{:08x}-{:04x}-7{:03x}-{:04x}-{:012x}", tick >> 28, tick >> 12 & 0xFFFF,
                     tick & 0xFFF, 0x8000 | random() >> 50, random() >> 16);
}

bool is_uuid(std::string_view text) {
  static const RE2 kUuid("[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}");
  return RE2::FullMatch({text.data(), text.size()}, kUuid);
}

const std::string& machine_fingerprint() {
  static const std::string kFingerprint = machine_seal("").substr(0, 12);
  return kFingerprint;
}

}  // namespace warpmark::index
