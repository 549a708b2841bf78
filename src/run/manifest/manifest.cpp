#include "run/manifest/manifest.hpp"

#include <fmt/format.h>

#include <array>

#include "run/manifest/axes.hpp"
#include "run/manifest/canonical.hpp"
#include "run/manifest/names.hpp"
#include "run/manifest/schemas.hpp"
#include "warpmark/error.hpp"

namespace warpmark {
namespace {

constexpr std::array kKindNames = {
    "SoftwareProject",        "OperationSpec",     "WorkloadCase",         "WorkloadSuite",
    "ImplementationRevision", "BenchmarkProtocol", "ExecutionEnvironment", "BenchmarkRun"};

void check_operation(const Document& spec) {
  constexpr std::size_t kMaxAxes = 128;
  const Document& axes = field(spec, "axes");
  if (axes.size() > kMaxAxes) throw InputError(fmt::format("spec.axes has over {} axes", kMaxAxes));
  for (const auto& [name, axis] : members_of(axes)) {
    const std::string& role = text_at(axis, "role");
    if (role == "variable") continue;
    const char* needed = role == "constant" ? "value" : "expression";
    if (field(axis, needed).is_null()) {
      throw InputError(fmt::format("spec.axes.{} is {} and lacks its {}", name, role, needed));
    }
    if (role == "derived") check_axis_expression(text_at(axis, "expression"), axes);
  }
  for (const char* side : {"inputs", "outputs"}) {
    for (const Document& argument : items_of(field(spec, side))) {
      if (field(argument, "tensor").is_null() == field(argument, "scalar").is_null()) {
        throw InputError(fmt::format("{} in spec.{} must be either a tensor or a scalar",
                                     text_at(argument, "name"), side));
      }
    }
  }
}

void check_run(const Document& spec) {
  const Document& latency = field(spec, "timing.latencyNs");
  if (!latency.is_null() && !number_at(latency, "median") && !number_at(latency, "mean")) {
    throw InputError("spec.timing.latencyNs needs a median or a mean");
  }
  const auto& interval = items_of(field(latency, "confidence95"));
  if (!interval.empty() && integer_of(interval[0]) > integer_of(interval[1])) {
    throw InputError("spec.timing.latencyNs.confidence95 must be [low, high]");
  }
}

}  // namespace

const char* name_of(ManifestKind kind) {
  return kKindNames.at(static_cast<std::size_t>(kind));
}

ManifestKind manifest_kind_named(std::string_view name) {
  for (std::size_t i = 0; i < kKindNames.size(); ++i) {
    if (name == kKindNames[i]) return static_cast<ManifestKind>(i);
  }
  throw InputError(fmt::format("unknown kind \"{:.80}\"; the kinds are {}", name,
                               joined({kKindNames.begin(), kKindNames.end()}, ", ")));
}

Manifest::Manifest(Document document)
    : document_(std::move(document)), kind_(manifest_kind_named(required_text(document_, "kind"))) {
  schema::check_and_normalize(schema_of(kind_), document_);
  if (kind_ == ManifestKind::kOperation) check_operation(spec());
  if (kind_ == ManifestKind::kRun) check_run(spec());

  // The four keys are in canonical order, so one pass over the spec serves both forms.
  const std::string head =
      fmt::format(R"({{"apiVersion":"{}","kind":"{}",)", kManifestApiVersion, name_of(kind_));
  const std::string tail = "\"spec\":" + canonical_json(spec()) + "}";
  digest_ = digest_of_bytes(head + tail);
  text_ = head + "\"metadata\":" + canonical_json(field(document_, "metadata")) + "," + tail;
  if (text_.size() > kMaxManifestBytes) throw InputError("a manifest may hold at most 1 MiB");
}

Manifest::Manifest(ManifestKind kind, Document metadata, Document spec)
    : Manifest(object_of({{"apiVersion", kManifestApiVersion},
                          {"kind", name_of(kind)},
                          {"metadata", std::move(metadata)},
                          {"spec", std::move(spec)}})) {}

const std::string& Manifest::title() const {
  const std::string& title = text_at(document_, "metadata.title");
  return title.empty() ? name() : title;
}

Document metadata_of(std::string_view name, std::string_view title, std::string_view description) {
  return sparse_object({{"name", slug_of(name)},
                        {"title", unless_empty(first_characters(title, 200))},
                        {"description", unless_empty(first_characters(description, 2000))}});
}

std::optional<PrimaryMeasurement> primary_measurement(const Document& run_spec) {
  PrimaryMeasurement primary;
  if (const Document& timing = field(run_spec, "timing"); !timing.is_null()) {
    const auto mean = number_at(timing, "latencyNs.mean");
    const auto median = number_at(timing, "latencyNs.median");
    primary.metric = "latency";
    primary.statistic = text_at(timing, "primaryStatistic");
    primary.unit = "ns";
    primary.value = primary.statistic == "mean" && mean ? *mean : median.value_or(mean.value_or(0));
    primary.sample_count = integer_of(field(timing, "samples"));
    if (const auto& interval = items_of(field(timing, "latencyNs.confidence95"));
        !interval.empty()) {
      primary.low = interval[0].get<double>();
      primary.high = interval[1].get<double>();
    }
    return primary;
  }
  const auto& measurements = items_of(field(run_spec, "measurements"));
  if (measurements.empty()) return std::nullopt;
  primary.metric = text_at(measurements[0], "metric");
  primary.statistic = text_at(measurements[0], "statistic");
  primary.unit = text_at(measurements[0], "unit");
  primary.value = required_number(measurements[0], "value");
  primary.sample_count = integer_of(field(measurements[0], "sampleCount"));
  return primary;
}

std::string correctness_key(const Document& workload_spec) {
  return digest_of_json(object_of({{"correctness", field(workload_spec, "correctness")}}));
}

std::string comparison_key(const Document& run_spec, std::string_view operation_digest,
                           std::string_view correctness) {
  const auto primary = primary_measurement(run_spec);
  const std::string metric =
      primary ? fmt::format("{}:{}:{}", primary->metric, primary->statistic, primary->unit)
              : "none";
  return digest_of_json(object_of({{"v", 1},
                                   {"operation", operation_digest},
                                   {"workload", field(run_spec, "workloadDigest")},
                                   {"protocol", field(run_spec, "protocolDigest")},
                                   {"environment", field(run_spec, "environmentDigest")},
                                   {"correctness", correctness},
                                   {"metric", metric}}));
}

}  // namespace warpmark
