// Manifests as people write them, alone or as {run, protocol, environment}.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "formats/import/session.hpp"

namespace warpmark::formats {

bool is_bundle(const Document& document);
// One manifest, or a bundle's three, whose citations of each other are checked.
std::vector<Manifest> manifests_in(Document document);
// Every manifest of a file of at most 1 MiB. Errors name the file.
std::vector<Manifest> read_manifest_file(const std::filesystem::path& path);

Manifest manifest_of_kind(ManifestKind kind, Document document);
void check_citation(const Manifest& run, const char* citation, const std::string& digest);

// Holds manifests back until all are read, so that they may come in any order.
class ManifestReader {
 public:
  explicit ManifestReader(Session& session) : session_(session) {}

  void read(Document document);
  void finish();

 private:
  Session& session_;
  std::vector<std::pair<Manifest, std::string>> pending_;  // With where each was read.
};

}  // namespace warpmark::formats
