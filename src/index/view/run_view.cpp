#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "index/view/lookup.hpp"
#include "index/view/rows.hpp"
#include "index/views.hpp"
#include "run/manifest/names.hpp"
#include "run/manifest/parse.hpp"
#include "run/shell_words.hpp"

namespace warpmark::index {
namespace {

constexpr std::string_view kRunSql = R"(
  SELECT r.id AS "run.id", substr(r.digest, 8, 8) AS "run.shortId", r.digest AS "run.digest",
    r.manifest ->> '$.metadata.title' AS "run.title", r.status AS "run.status",
    r.observed_at AS "run.observedAt", r.listed_at AS "run.publishedAt",
    r.recorded_here AS "run.recordedHere:bool", r.evidence, 1 AS "lifecycle.",
    (SELECT old.id FROM corrections JOIN runs old ON old.key = run WHERE successor = r.key)
      AS "lifecycle.supersedesId",
    (SELECT new.id FROM corrections JOIN runs new ON new.key = successor WHERE run = r.key)
      AS "lifecycle.supersededById",
    x.at AS "lifecycle.retracted.at", x.reason AS "lifecycle.retracted.reason",
    r.disputed AS "lifecycle.disputed:bool", {stale} AS "lifecycle.stale:bool", {primary},
    c.comparison_key AS "cohort.comparisonKey",
    iif(r.is_source_native, 'source_native', c.profile) AS "cohort.profile",
      c.size AS "cohort.size",
    s.rank AS "cohort.rank", coalesce(s.tied, 0) AS "cohort.tiedWithPrevious:bool",
    r.eligible AS "cohort.eligible:bool",
    (SELECT head.id FROM standings JOIN runs head ON head.key = run
     WHERE standings.cohort = c.key AND position = 0) AS "cohort.headRunId",
    {implementation}, i.revision AS "implementation.revision", p.name AS "project.name",
    p.slug AS "project.slug", {operation}, w.id AS "workload.id", w.digest AS "workload.digest",
    w.label AS "workload.label", w.axes AS "workload.axes:json", r.manifest AS "manifest.run:json",
    (SELECT manifest FROM protocols WHERE key = c.protocol) AS "manifest.protocol:json",
    e.manifest AS "manifest.environment:json", w.manifest AS "workloadManifest:json",
    i.source_digest AS sourceDigest
  FROM {runs} LEFT JOIN corrections x ON x.run = r.key AND action = 'retract' WHERE r.key = ?)";

Document ineligible_reasons(const Document& view) {
  Document reasons = array_of({});
  const std::string& status = text_at(view, "run.status");
  if (status != "passed") append(reasons, "STATUS_" + uppercased(status));
  if (!field(view, "lifecycle.retracted").is_null()) append(reasons, "RETRACTED");
  if (!field(view, "lifecycle.supersededById").is_null()) append(reasons, "SUPERSEDED");
  if (field(view, "primary").is_null()) append(reasons, "MISSING_PRIMARY_METRIC");
  return reasons;
}

void describe_workload(Document& workload, const Document& spec) {
  Document tensors = array_of({});
  for (const auto& [name, tensor] : members_of(field(spec, "tensors"))) {
    add_fact(tensors, name,
             fmt::format("{} [{}]", text_at(tensor, "dtype"),
                         joined(strings_of(field(tensor, "shape")), ", ")));
  }
  for (const auto& [name, scalar] : members_of(field(spec, "scalars"))) {
    add_fact(tensors, name, text_at(scalar, "dtype") + " " + to_plain_text(field(scalar, "value")));
  }
  const std::size_t cases = field(spec, "cases").size();
  Document tolerance = array_of({});
  for (const auto& [key, value] : members_of(field(spec, "correctness"))) {
    add_fact(tolerance, cases > 0 && key == "comparator" ? "definition comparator" : key, value);
  }
  put(workload, {{"tensors", std::move(tensors)},
                 {"tolerance", std::move(tolerance)},
                 {"caseCount", cases > 0 ? Value(cases) : nullptr}});
}

Document correctness_of(const Document& spec) {
  const Document& result = field(spec, "correctness");
  if (result.is_null()) return nullptr;
  return object_of({{"comparator", field(result, "comparator")},
                    {"maxAbsoluteError", field(result, "maximumAbsoluteError")},
                    {"maxRelativeError", field(result, "maximumRelativeError")},
                    {"matchedRatio", field(result, "matchedRatio")},
                    {"passed", text_at(spec, "status") == "passed"}});
}

Document measurements_of(const Document& spec) {
  Document measurements = array_of({});
  for (const auto& [statistic, value] : members_of(field(spec, "timing.latencyNs"))) {
    if (!value.is_number()) continue;
    append(measurements, object_of({{"metric", "latency"},
                                    {"statistic", statistic},
                                    {"unit", "ns"},
                                    {"value", value},
                                    {"sampleCount", field(spec, "timing.samples")}}));
  }
  for (Document measurement : items_of(field(spec, "measurements"))) {
    put(measurement, "sampleCount", field(measurement, "sampleCount"));
    append(measurements, std::move(measurement));
  }
  return measurements;
}

Document artifacts_of(Index& index, const Document& spec, const Document& source_digest) {
  Document artifacts = array_of({});
  const auto add = [&](const char* role, const Document& digest, const Document& uri) {
    if (digest.is_null()) return;
    append(artifacts, index.first(R"(
      SELECT ?1 AS role, ?2 AS digest, media_type AS mediaType, size_bytes AS sizeBytes,
        coalesce(?3, uri) AS uri, iif(is_stored, 'stored', 'not_held') AS availability
      FROM (SELECT 1) LEFT JOIN artifacts ON digest = ?2)",
                                  {role, digest, uri}));
  };
  for (const char* path : {"timing.rawSamples", "evidence.rawSamples", "evidence.logs"}) {
    const Document& reference = field(spec, path);
    add(std::string_view(path).ends_with("logs") ? "logs" : "raw_samples",
        field(reference, "digest"), field(reference, "uri"));
  }
  add("source", source_digest, Document());
  return artifacts;
}

// What `bench` printed for the run, if that is on file.
void add_bench_line(Index& index, Document& view, const Document& spec) {
  const Document line = stored_bench_line(index, spec);
  Document samples = array_of({});
  for (const Document& sample : items_of(field(line, "samples_us"))) {
    if (sample.is_number())
      append(samples, static_cast<std::int64_t>(std::llround(sample.get<double>() * 1e3)));
  }
  const std::vector<std::string> arguments = strings_of(field(line, "command"));
  std::vector<std::string> notes = strings_of(field(line, "notes"));
  if (!text_at(line, "message").empty()) notes.push_back(text_at(line, "message"));
  put(view, {{"samplesNs", unless_empty(std::move(samples))},
             {"command", arguments.empty() ? nullptr : Value("warpmark " + join_words(arguments))},
             {"notes", notes}});
}

Document provenance_of(Index& index, std::int64_t run, const Document& spec) {
  static const std::string kSql = with_columns(R"(
    SELECT {source}, ?2 AS externalId, r.observed_at AS observedAt
    FROM runs r JOIN sources src ON src.key = r.source WHERE r.key = ?1)");
  const Document& external_id = field(spec, "sourceNative.externalId");
  return object_of({{"source", index.first(kSql, {run, external_id})},
                    {"externalId", external_id},
                    {"parserVersion", nullptr},
                    {"snapshotDigest", nullptr}});
}

}  // namespace

Document run_view(Index& index, std::string_view run) {
  static const std::string kSql = with_columns(kRunSql);
  const Transaction snapshot(index, Transaction::kRead);
  const std::int64_t key = run_key(index, run);
  Document view = index.first(kSql, {key});
  const Document spec = field(view, "manifest.run.spec");
  put(view["cohort"], "ineligibleReasons", ineligible_reasons(view));
  describe_workload(view["workload"], field(view, "workloadManifest.spec"));
  put(view, {{"sourceNativeMetrics", field(spec, "sourceNative.metrics")},
             {"correctness", correctness_of(spec)},
             {"measurements", measurements_of(spec)},
             {"protocol", protocol_facts(field(view, "manifest.protocol.spec"))},
             {"environment", environment_facts(field(view, "manifest.environment.spec"))},
             {"artifacts", artifacts_of(index, spec, field(view, "sourceDigest"))},
             {"provenance", provenance_of(index, key, spec)},
             {"attestations", index.all(R"(
          SELECT id, type, body, evidence_url AS evidenceUrl, observed_ns AS observedNs,
            environment_summary AS environmentSummary, author, at
          FROM attestations WHERE run = ? AND NOT hidden ORDER BY at DESC, key DESC LIMIT ?)",
                                        {key, kMaxRows})},
             {"reruns", index.all(R"(
          SELECT r.id AS runId, reproduced AS "reproduced:bool", detail, machine, observed_at AS at
          FROM reruns JOIN runs r ON r.key = rerun WHERE run = ? ORDER BY at DESC LIMIT ?)",
                                  {key, kMaxRows})},
             {"headroom", run_headroom(index, key)},
             {"illustrative", is_illustrative(field(view, "manifest.run"))}});
  add_bench_line(index, view, spec);
  view.erase("workloadManifest");
  view.erase("sourceDigest");
  return view;
}

std::optional<std::string> artifact_content(Index& index, std::string_view digest) {
  auto texts =
      index.texts("SELECT content FROM artifacts WHERE digest = ? AND is_stored", {digest});
  return texts.empty() ? std::nullopt : std::optional(std::move(texts.front()));
}

Document stored_bench_line(Index& index, const Document& run_spec) {
  const auto text = artifact_content(
      index, text_at(run_spec, field(run_spec, "timing").is_null() ? "evidence.logs.digest"
                                                                   : "timing.rawSamples.digest"));
  try {
    return text ? parse_strict_json(*text) : Document();
  } catch (const InputError&) {
    return nullptr;  // Other harnesses' logs and samples take any form.
  }
}

}  // namespace warpmark::index
