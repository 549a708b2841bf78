// Manifests: the content-addressed documents that the index is made of.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "run/manifest/document.hpp"

namespace warpmark {

inline constexpr std::string_view kManifestApiVersion = "kernelindex.dev/v1alpha1";
inline constexpr std::size_t kMaxManifestBytes = std::size_t{1} << 20;

// A manifest cites only kinds that come before its own.
enum class ManifestKind : std::uint8_t {
  kProject,
  kOperation,
  kCase,
  kSuite,
  kImplementation,
  kProtocol,
  kEnvironment,
  kRun
};

const char* name_of(ManifestKind kind);
ManifestKind manifest_kind_named(std::string_view name);

// Always valid and in normal form: the constructors throw InputError otherwise.
class Manifest {
 public:
  explicit Manifest(Document document);
  Manifest(ManifestKind kind, Document metadata, Document spec);

  [[nodiscard]] ManifestKind kind() const { return kind_; }
  [[nodiscard]] const Document& document() const { return document_; }
  [[nodiscard]] const Document& spec() const { return field(document_, "spec"); }
  [[nodiscard]] const std::string& name() const { return text_at(document_, "metadata.name"); }
  // The title, or else the name.
  [[nodiscard]] const std::string& title() const;
  // Covers everything but the metadata.
  [[nodiscard]] const std::string& digest() const { return digest_; }
  // The document as canonical JSON.
  [[nodiscard]] const std::string& text() const { return text_; }

 private:
  Document document_;
  ManifestKind kind_;
  std::string digest_;
  std::string text_;
};

// Metadata from free text, made to fit: `name` becomes a slug and the others are cut to length.
Document metadata_of(std::string_view name, std::string_view title,
                     std::string_view description = {});

// The one figure that a run is ranked by.
struct PrimaryMeasurement {
  std::string metric;
  std::string statistic;
  std::string unit;
  double value = 0;
  std::optional<double> low;
  std::optional<double> high;
  std::optional<std::int64_t> sample_count;
};

std::optional<PrimaryMeasurement> primary_measurement(const Document& run_spec);
std::string correctness_key(const Document& workload_spec);
// Runs with equal keys differ only in their implementation, and so may be ranked together.
std::string comparison_key(const Document& run_spec, std::string_view operation_digest,
                           std::string_view correctness);

}  // namespace warpmark
