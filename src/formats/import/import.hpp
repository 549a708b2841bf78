// Reads files and folders of results in any of the formats that docs/index.md lists.
#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "formats/import/sink.hpp"

namespace warpmark::formats {

struct ImportOptions {
  std::string source = {};    // What to call the origin of manifests and `bench --json` lines.
  std::string hardware = {};  // The GPU of a FlashInfer CSV, which does not name it.
  std::optional<std::int64_t> top = {};  // Of a leaderboard, keep only this many leaders.
};

// Items left out for one kind of reason, with the first as the example.
struct Skipped {
  std::string reason;
  std::string where;
  std::int64_t count = 0;
  bool faulty = false;  // Bad data, as opposed to something that an index does not hold.
};

struct ImportReport {
  std::vector<Skipped> skipped;
  std::set<std::string> warnings;
};

// A bad item of bulk data is skipped and counted. A file that cannot be read, or a bad manifest,
// throws InputError, and the caller must then discard whatever reached `sink`.
ImportReport import_paths(std::span<const std::filesystem::path> paths, Sink& sink,
                          const ImportOptions& options);

}  // namespace warpmark::formats
