// The pieces that several views share. Their shapes are described in index/views.hpp.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "index/index.hpp"

namespace warpmark::index {

// Column lists over the aliases r (run), c (cohort), i, o and src, as kRunTables joins them.
inline constexpr std::string_view kPrimaryColumns = R"(
  r.value AS "primary.value", c.metric AS "primary.metric", c.unit AS "primary.unit",
  c.statistic AS "primary.statistic", r.sample_count AS "primary.sampleCount",
  r.low AS "primary.uncertainty.low", r.high AS "primary.uncertainty.high")";
inline constexpr std::string_view kImplementationRef =
    R"(i.name AS "implementation.name", i.slug AS "implementation.slug")";
inline constexpr std::string_view kOperationRef =
    R"(o.name AS "operation.name", o.slug AS "operation.slug")";
inline constexpr std::string_view kSourceColumns = R"(
  src.label AS name, src.slug, src.kind, src.url, src.license, src.attribution,
  src.is_local AS "local:bool")";
inline constexpr std::string_view kRunTables = R"(
  runs r CROSS JOIN cohorts c ON c.key = r.cohort JOIN workloads w ON w.key = c.workload
  JOIN environments e ON e.key = c.environment JOIN operations o ON o.key = c.operation
  JOIN implementations i ON i.key = r.implementation JOIN projects p ON p.key = i.project
  JOIN sources src ON src.key = r.source LEFT JOIN standings s ON s.run = r.key)";

// Fills in {primary}, {implementation}, {operation}, {source}, {runs} (the tables) and {stale}.
std::string with_columns(std::string_view sql);

// Rows of the runs that `selection` picks: SQL from WHERE on, over kRunTables.
Document select_rows(Index& index, std::string_view selection, Bindings bindings);
// Rows of cohort ?1, best first, that meet `condition`; at most ?2 of them.
Document ranked_rows(Index& index, std::string_view condition, Bindings bindings);

void add_fact(Document& facts, std::string_view key, const Document& value);
Document protocol_facts(const Document& protocol_spec);
Document environment_facts(const Document& environment_spec);

// Null for no cohort.
Document cohort_summary(Index& index, std::optional<std::int64_t> cohort);
// The ranked cohorts of one workload, largest first.
Document cohort_options(Index& index, std::int64_t operation, std::optional<std::int64_t> workload);
Document cohort_history(Index& index, std::int64_t cohort);
Document operation_sources(Index& index, std::int64_t operation);
// For a run's own value, or null.
Document run_headroom(Index& index, std::optional<std::int64_t> run);
// Whether a manifest is labelled `illustrative: "true"`.
bool is_illustrative(const Document& manifest);

}  // namespace warpmark::index
