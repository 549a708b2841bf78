#include "run/manifest/schemas.hpp"

#include <array>

namespace warpmark {
namespace {

using schema::Rule;

// clang-format off
class Schemas : schema::Rules {
  const Rule* token_ = matching("[a-z][a-z0-9_]*", "a lowercase name such as head_dim");
  const Rule* slug_ = matching("[a-z0-9][a-z0-9-]*", "lowercase letters, digits and -", 100);
  const Rule* name_ = matching("[a-z0-9][a-z0-9._-]*", "lowercase letters, digits and ._-", 200);
  const Rule* digest_ = matching("sha256:[0-9a-f]{64}", "sha256: and 64 lowercase hex digits");
  const Rule* commit_ = matching("[0-9a-f]{40}", "40 lowercase hex digits");
  const Rule* url_ = matching(R"(https://[^\x00-\x20/][^\x00-\x20]*)", "an https URL");
  const Rule* duration_ = duration();
  const Rule* artifact_ = record({{"uri", text(2000)}, {"digest", digest_}});
  const Rule* axis_values_ = map(token_, integer());
  const Rule* api_version_ = matching(R"(kernelindex\.dev/v1alpha1)", kManifestApiVersion);
  const Rule* metadata_ = record({
      {"name", name_}, {"title?", text(200)}, {"description?", text(2000)},
      {"labels?", map(token_, text(200))},
      {"authors?", list(record({{"name?", text(200)}, {"github?", text(100)}}))},
      {"sourceRefs?", list(record({{"url", url_}}))}});

  const Rule* operation() {
    const Rule* arguments = list(record({
        {"name", token_},
        {"tensor?", record({{"shape", list(integer_or(token_), 1)}, {"dtype", token_},
                            {"layout?", one_of("row_major|col_major|contiguous|strided")}})},
        {"scalar?", record({{"dtype", token_}})}}), 1, 1000);
    return record({
        {"family", slug_},
        {"axes", map(token_, record({
            {"role", one_of("variable|constant|derived")}, {"type", one_of("integer")},
            {"value?", integer()}, {"minimum?", integer()}, {"maximum?", integer()},
            {"expression?", matching(R"([a-z0-9_+\-*%/() ]+)", "arithmetic on axes", 200)}}))},
        {"inputs", arguments}, {"outputs", arguments},
        {"semantics", record({
            {"expression?", text(2000)}, {"mutation", one_of("none|in_place|destination")},
            {"determinism", one_of("deterministic|nondeterministic|unspecified")}})},
        {"reference?", record({{"language", token_}, {"artifact?", artifact_}})}});
  }

  const Rule* workload_case() {
    const Rule* policy = one_of("reject|exact_match|ignore");
    return record({
        {"operationSpecDigest", digest_}, {"axes", axis_values_},
        {"tensors", map(token_, record({
            {"shape", list(integer(0), 1)}, {"dtype", token_}, {"strides?", list(integer())},
            {"alignmentBytes?", integer(1)},
            {"data?", record({{"generator", token_}, {"seed?", integer(0)},
                              {"parameters?", map(token_, number())},
                              {"artifact?", artifact_}})}}))},
        {"scalars?", map(token_, record({{"dtype", token_}, {"value", number()}}))},
        {"correctness", record({
            {"comparator", token_}, {"maxAbsoluteError?", number(0)},
            {"maxRelativeError?", number(0)}, {"requiredMatchedRatio?", number(0, 1)},
            {"nanPolicy?", policy}, {"infinityPolicy?", policy}})}});
  }

  const Rule* workload_suite() {
    return record({
        {"operationSpecDigest", digest_},
        {"cases", list(record({{"externalId", text(200)}, {"axes", axis_values_}}), 1)},
        {"correctness", record({{"comparator", token_}, {"description?", text(500)}})},
        {"aggregation", record({{"metric", token_}, {"statistic", token_}})}});
  }

  const Rule* project() {
    return record({
        {"name", text(200)}, {"kind?", one_of("library|individual|vendor")},
        {"repository?", url_}, {"homepage?", url_},
        {"host?", record({{"kind", one_of("github|huggingface|gitlab|other")}, {"id", text(200)}})},
        {"packages?", list(record({{"ecosystem", token_}, {"name", text(200)}}))}});
  }

  const Rule* implementation() {
    return record({
        {"projectRevision", record({{"repository?", url_}, {"commit?", commit_},
                                    {"version?", text(100)}, {"treeDigest?", digest_}})},
        {"operation", record({{"specDigest", digest_}})},
        {"callable", record({{"language", token_}, {"path?", text(500)}, {"symbol?", text(200)},
                             {"interface?", token_}})},
        {"support", record({{"hardwareArchitectures", set(token_)}, {"dtypes", set(token_)},
                            {"productsTested?", set(text(100))}, {"axes?", set(text(200))},
                            {"layouts?", set(text(50))}})},
        {"source?", record({{"contentDigest", digest_}, {"fileName?", text(200)},
                            {"sizeBytes?", integer(1)}})},
        {"buildVariants?", list(record({
            {"name", name_},
            {"install", record({{"kind", one_of("git|pip|package|container|source")},
                                {"repository?", url_}, {"commit?", commit_},
                                {"package?", text(200)}, {"version?", text(100)},
                                {"command?", text(1000)}})},
            {"requirements?", map(token_, text(200))}}))},
        {"licensing", record({
            {"declared?", text(200)}, {"concluded?", text(200)},
            {"evidence?", record({{"path", text(500)}, {"digest?", digest_}})}})}});
  }

  const Rule* protocol() {
    return record({
        {"harness", record({{"name", text(200)}, {"version?", text(100)}, {"repository?", url_},
                            {"commit?", commit_}})},
        {"measurement", record({
            {"timer", token_}, {"primaryStatistic", token_}, {"synchronization?", token_},
            {"compileIncluded?", boolean()}, {"setupIncluded?", boolean()},
            {"warmupIterations?", integer(0)}, {"warmupDuration?", duration_},
            {"measuredIterations?", integer(1)}, {"samples?", integer(1)},
            {"inputRegeneration?", token_}, {"outlierPolicy?", text(500)}})},
        {"correctness?", record({{"reference", text(500)}, {"comparator", token_}})},
        {"devicePolicy?", record({{"clocksLocked?", boolean()}, {"persistenceMode?", boolean()},
                                  {"powerLimitWatts?", positive_number()}})},
        {"comparability?", record({{"family", token_}, {"notes?", text(1000)}})}});
  }

  const Rule* environment() {
    return record({
        {"hardware", record({
            {"vendor", token_}, {"product", text(200)}, {"architecture", token_},
            {"formFactor?", text(100)}, {"memoryBytes?", integer(1)}, {"count?", integer(1)},
            {"interconnect?", text(200)}})},
        {"software", record({
            {"operatingSystem?", text(200)}, {"kernel?", text(200)}, {"driver?", text(100)},
            {"cudaToolkit?", text(100)}, {"compiler?", text(200)},
            {"framework?", record({{"name", token_}, {"version", text(100)}})},
            {"libraries?", map(token_, text(100))}})},
        {"settings?", record({
            {"clocksLocked?", boolean()}, {"powerLimitWatts?", positive_number()},
            {"persistenceMode?", boolean()}, {"eccEnabled?", boolean()},
            {"environmentVariables?", map(text(200), text(500))}})},
        {"imageDigest?", digest_}});
  }

  const Rule* run() {
    return record({
        {"implementationDigest", digest_}, {"workloadDigest", digest_},
        {"protocolDigest", digest_}, {"environmentDigest", digest_},
        {"status", one_of("passed|incorrect_shape|incorrect_dtype|incorrect_numerical|"
                          "compile_error|runtime_error|timeout|resource_exceeded|"
                          "invalid_reference|policy_violation|suspected_reward_hack|"
                          "incomplete_evidence|revoked")},
        {"observedAt", instant()},
        {"correctness?", record({
            {"comparator", token_}, {"maximumAbsoluteError?", number(0)},
            {"maximumRelativeError?", number(0)}, {"matchedRatio?", number(0, 1)}})},
        {"timing?", record({
            {"primaryStatistic", token_}, {"samples?", integer(1)}, {"rawSamples?", artifact_},
            {"latencyNs", record({
                {"median?", duration_}, {"mean?", duration_}, {"p05?", duration_},
                {"p95?", duration_}, {"minimum?", duration_}, {"maximum?", duration_},
                {"mad?", duration_}, {"confidence95?", list(duration_, 2, 2)}})}})},
        {"measurements?", list(record({{"metric", token_}, {"unit", token_}, {"statistic", token_},
                                       {"value", number()}, {"sampleCount?", integer(1)}}))},
        {"sourceNative?", record({{"source", slug_}, {"benchmark?", text(200)},
                                  {"externalId?", text(500)},
                                  {"metrics?", map(token_, number())}})},
        {"evidence?", record({{"logs?", artifact_}, {"rawSamples?", artifact_},
                              {"harness?", record({{"repository", url_},
                                                   {"commit", commit_}})}})}});
  }

  const Rule* manifest(ManifestKind kind, const Rule* spec) {
    return record({{"apiVersion", api_version_}, {"kind", one_of(name_of(kind))},
                   {"metadata", metadata_}, {"spec", spec}});
  }

 public:
  // In the order of ManifestKind.
  const std::array<const Rule*, 8> by_kind = {
      manifest(ManifestKind::kProject, project()),
      manifest(ManifestKind::kOperation, operation()),
      manifest(ManifestKind::kCase, workload_case()),
      manifest(ManifestKind::kSuite, workload_suite()),
      manifest(ManifestKind::kImplementation, implementation()),
      manifest(ManifestKind::kProtocol, protocol()),
      manifest(ManifestKind::kEnvironment, environment()),
      manifest(ManifestKind::kRun, run())};
};
// clang-format on

}  // namespace

const schema::Rule& schema_of(ManifestKind kind) {
  static const Schemas kSchemas;
  return *kSchemas.by_kind.at(static_cast<std::size_t>(kind));
}

}  // namespace warpmark
