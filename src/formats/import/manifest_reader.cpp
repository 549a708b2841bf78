#include "formats/import/manifest_reader.hpp"

#include <fmt/format.h>

#include "formats/import/record_reader.hpp"
#include "formats/import/sol_leaderboard.hpp"
#include "formats/import/sources.hpp"
#include "run/manifest/names.hpp"
#include "warpmark/error.hpp"

namespace warpmark::formats {
namespace {

Listing listing_of(Session& session, const Manifest& manifest) {
  Listing listing;
  for (const std::string_view tag :
       split_at(text_at(manifest.document(), "metadata.labels.tags"), ',')) {
    listing.tags.emplace_back(trimmed(tag));
  }
  if (manifest.kind() == ManifestKind::kRun && field(manifest.spec(), "sourceNative").is_null()) {
    listing.source = session.chosen_source("");
  }
  const std::string& source = text_at(manifest.document(), "metadata.labels.source");
  if (!source.empty()) session.sink.add_row("sources", describe_source(slug_of(source)));
  return listing;
}

}  // namespace

bool is_bundle(const Document& document) {
  return field(document, "run").is_object() && field(document, "kind").is_null();
}

Manifest manifest_of_kind(ManifestKind kind, Document document) {
  if (text_at(document, "kind") != name_of(kind))
    throw InputError(fmt::format("a {} is missing", name_of(kind)));
  return Manifest(std::move(document));
}

void check_citation(const Manifest& run, const char* citation, const std::string& digest) {
  if (text_at(run.spec(), citation) != digest) {
    throw InputError(
        fmt::format("the run's {} is not {}, the digest of what comes with it", citation, digest));
  }
}

std::vector<Manifest> manifests_in(Document document) {
  std::vector<Manifest> manifests;
  if (!is_bundle(document)) {
    manifests.emplace_back(std::move(document));
    return manifests;
  }
  manifests.push_back(manifest_of_kind(ManifestKind::kRun, field(document, "run")));
  manifests.push_back(manifest_of_kind(ManifestKind::kProtocol, field(document, "protocol")));
  manifests.push_back(manifest_of_kind(ManifestKind::kEnvironment, field(document, "environment")));
  if (document.size() > 3)
    throw InputError("a run's file holds only run, protocol and environment");
  check_citation(manifests[0], "protocolDigest", manifests[1].digest());
  check_citation(manifests[0], "environmentDigest", manifests[2].digest());
  return manifests;
}

std::vector<Manifest> read_manifest_file(const std::filesystem::path& path) {
  std::vector<Manifest> manifests;
  try {
    if (std::filesystem::is_regular_file(path) &&
        std::filesystem::file_size(path) > kMaxManifestBytes) {
      throw InputError("a manifest may hold at most 1 MiB");
    }
    RecordReader reader(path);
    while (auto record = reader.take()) {
      if (!record->error.empty()) throw InputError(record->error);
      for (Manifest& manifest : manifests_in(std::move(record->document)))
        manifests.push_back(std::move(manifest));
    }
    if (manifests.empty()) throw InputError("it holds no manifest");
  } catch (const InputError& error) {
    throw InputError(fmt::format("{}: {}", path.string(), error.what()));
  }
  return manifests;
}

void ManifestReader::read(Document document) {
  for (Manifest& manifest : manifests_in(std::move(document)))
    pending_.emplace_back(std::move(manifest), session_.where());
}

void ManifestReader::finish() {
  for (int kind = 0; kind <= static_cast<int>(ManifestKind::kRun); ++kind) {
    for (const auto& [manifest, where] : pending_) {
      if (manifest.kind() != static_cast<ManifestKind>(kind)) continue;
      try {
        if (manifest.kind() == ManifestKind::kRun) restore_sol_implementation(session_, manifest);
        session_.add(manifest, listing_of(session_, manifest));
      } catch (const InputError& error) {
        throw InputError(fmt::format("{}: {}: {}", where, manifest.name(), error.what()));
      }
    }
  }
  pending_.clear();
}

}  // namespace warpmark::formats
