// Everything that can be read from an index, as the replies of /api/v1 (see docs/index.md).
// Each call reads one snapshot. Unknown values are null. A name that matches nothing, or a bad
// cursor, throws Refusal. Strings are users' text, and are not escaped for anything.
//
// Shapes that recur:
//   ref      {name, slug}
//   primary  {value, metric, unit, statistic, sampleCount, uncertainty{low, high}}
//   source   {name, slug, kind, url, license, attribution, local}
//   facts    [{key, value}], both text
//   cohort   {comparisonKey, profile, size, description, facts}
//   row      {runId, runDigest, implementation, project, operation, source (refs), revision,
//            install{kind, command, pinned}, workloadId, workloadSummary, cohortKey,
//            hardware{model, architecture}, framework, language, primary, solScore, baseline,
//            evidence, match, mismatches, rank, tiedWithPrevious, cohortSize, sourceAvailable,
//            installable, deployable, license{declared, concluded}, lastTestedAt, indexedAt, stale,
//            disputed, caveats, attestations (a count)}
#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "index/index.hpp"

namespace warpmark::index {

// No list in a reply is longer. What was left out is counted in `overflow`.
inline constexpr int kMaxRows = 200;

// `run` is an id, a digest, or at least 8 hex digits of the start of one digest.
// {run{id, shortId, digest, title, status, observedAt, publishedAt, recordedHere}, evidence,
//  lifecycle{supersedesId, supersededById, retracted{at, reason}, disputed, stale}, primary,
//  cohort{comparisonKey, profile, size, rank, tiedWithPrevious, eligible, headRunId,
//  ineligibleReasons}, implementation{name, slug, revision}, project, operation,
//  workload{id, digest, label, axes, tensors, tolerance, caseCount}, sourceNativeMetrics,
//  correctness{comparator, maxAbsoluteError, maxRelativeError, matchedRatio, passed},
//  measurements[{metric, statistic, unit, value, sampleCount}], protocol, environment (facts),
//  artifacts[{role, digest, mediaType, sizeBytes, uri, availability}],
//  provenance{source, externalId, parserVersion, snapshotDigest},
//  attestations[{id, type, body, evidenceUrl, observedNs, environmentSummary, author, at}],
//  reruns[{runId, reproduced, detail, machine, at}], samplesNs, command (a shell line), notes,
//  headroom, manifest{run, protocol, environment}, illustrative}
Document run_view(Index& index, std::string_view run);

// `implementation` is a slug, id or digest.
// {implementation{id, slug, name, digest, revision, description, supersededById},
//  project{name, slug, repositoryUrl}, operation, usage{verdict, install, deployable, obstacles,
//  invocationExample, requirements}, interface{language, framework, symbol, sourcePath},
//  support{hardware, measuredOn, architectures, dtypes, layouts, axes},
//  source{available, url, commit, treeDigest}, license{declared, concluded, evidencePath},
//  trust{evidence, summary}, standing{records, measurements}, bestResults[row], limitations,
//  provenance{source, authors, importedAt}, techniques[{trait, value, line, evidence}],
//  sourceCode{fileName, language, lineCount, license, attribution{text, url}, content,
//  diff{previousSlug, previousName, lines[{kind, text}], truncated}}, illustrative}
// The verdict is installable, vendorable, source_available or submission_only.
Document implementation_view(Index& index, std::string_view implementation, bool include_source);

// `operation` is a slug, alias, id or digest; `workload` an id or digest; `cohort` a comparison
// key. {operation{id, slug, name, family, aliases, equivalents[ref], models, semanticDigest,
// summary,
//  supersededById}, semantics{inputs, outputs, axes, expression, determinism, constraints},
//  workloads[{id, digest, label, axes, dtypes, toleranceSummary, runs}], selectedWorkloadId,
//  cohortOptions[{key, label, runs, head{runId, implementation, primary}}], cohort, records[row],
//  history (as in list_records), sweep{axis, unit, series[{implementation, points[{x, value, runId,
//  workloadId}]}]}, headroom (see policy/headroom.hpp), implementations[{name, slug, language,
//  evidence, best{value, unit}, license}], overflow{workloads, records, implementations},
//  coverage{verified, reproducible, reported, lastObservedAt}, sources[source], illustrative}
// An implementation's `best` is over all of the operation's workloads.
Document operation_view(Index& index, std::string_view operation, std::string_view workload = {},
                        std::string_view cohort = {});

// For 2 to 8 runs. {runs[row], comparable, profile, comparisonKey, fields[{field, material, values,
// differs}], firstMaterialMismatch, explanation, missingIds, policyVersion}
Document compare_view(Index& index, std::span<const std::string> runs);

struct Page {
  std::string cursor = {};
  int limit = 50;
};

struct RunFilter {
  std::string operation = {};
  std::string hardware = {};
  std::string source = {};
  std::string status = {};  // Without it, only eligible runs are listed.
  std::string since = {};
};

// Paged lists add {nextCursor, generatedAt}.
// Newest first. {runs[{id, digest, operation, implementation, hardware, workloadSummary, status,
// primary, evidence, sourceAvailable, source, observedAt}]}
Document list_runs(Index& index, const RunFilter& filter, const Page& page);
// Newest record first. {records[{cohortKey, operation, workloadId, workloadSummary, hardware,
// environmentSummary, current (a row), since, indexedAt, history[{at, runId, implementation, value,
// previousValue, improvementPct}] (oldest first)}]}
Document list_records(Index& index, std::string_view operation, const Page& page);
// Most measured first. {operations[{slug, name, family, summary, runs}]}
Document list_operations(Index& index, std::string_view family, std::string_view tag,
                         const Page& page);

// {project{name, slug, kind, repositoryUrl}, implementations[{name, slug, operation, language,
// license}], standing{records}}
Document project_view(Index& index, std::string_view slug);
// {hardware[{model, vendor, architecture, runs, operations}]}
Document list_hardware(Index& index);
// {models[{slug, operations}]}
Document list_models(Index& index);
// {model{slug}, operations[as in list_operations]}
Document model_view(Index& index, std::string_view slug);
// {sources[source, with runs]}
Document list_sources(Index& index);
// {operations, implementations, runs, cohorts, verified, reproducible, reported, lastObservedAt,
// families[{family, operations, runs}]}
Document coverage_view(Index& index);
// The last 30 days, or less. {records[{at, cause, runId, previousRunId, operation, implementation,
// primary}], imports[{at, source, runs}], corrections[{at, action, runId, successorId, reason}]}
Document feed_view(Index& index, std::string_view since);

// The stored text of a source file, log or set of samples.
std::optional<std::string> artifact_content(Index& index, std::string_view digest);
// The line that `bench --json` printed for a run, or null.
Document stored_bench_line(Index& index, const Document& run_spec);

}  // namespace warpmark::index
