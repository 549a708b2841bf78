#include <algorithm>

#include "index/search/facets.hpp"
#include "index/view/lookup.hpp"
#include "index/view/measured.hpp"
#include "index/view/rows.hpp"
#include "index/views.hpp"

namespace warpmark::index {
namespace {

constexpr int kMaxSeries = 8;

Document identity_of(Index& index, std::int64_t key) {
  return index.first(R"(
    SELECT id, slug, name, family,
      (SELECT json_group_array(name) FROM operation_names WHERE operation = ?1 AND kind = 'alias')
        AS "aliases:json",
      (SELECT json_group_array(json_object('name', name, 'slug', slug)) FROM operations
       WHERE slug = o.equivalent_to OR equivalent_to = o.slug) AS "equivalents:json",
      (SELECT json_group_array(substr(name, 7)) FROM operation_names
       WHERE operation = ?1 AND kind = 'tag' AND name GLOB 'model:*') AS "models:json",
      digest AS semanticDigest, summary, NULL AS supersededById
    FROM operations o WHERE key = ?1)",
                     {key});
}

Document semantics_of(const Document& spec) {
  Document constraints = array_of({});
  for (const auto& [name, axis] : members_of(field(spec, "axes"))) {
    for (const auto& [key, relation] :
         {std::pair("minimum", " >= "), {"maximum", " <= "}, {"expression", " = "}}) {
      if (!field(axis, key).is_null())
        append(constraints, name + relation + to_plain_text(field(axis, key)));
    }
  }
  return object_of({{"inputs", field(spec, "inputs")},
                    {"outputs", field(spec, "outputs")},
                    {"axes", field(spec, "axes")},
                    {"expression", field(spec, "semantics.expression")},
                    {"determinism", field(spec, "semantics.determinism")},
                    {"constraints", std::move(constraints)}});
}

struct Selection {
  std::optional<std::int64_t> workload;
  const MeasuredCohort* cohort = nullptr;
};

Selection select(Index& index, std::int64_t operation, const std::vector<MeasuredCohort>& cohorts,
                 std::string_view workload_name, std::string_view comparison_key) {
  std::optional<std::int64_t> workload;
  if (!workload_name.empty()) {
    workload = index.integer(
        "SELECT key FROM workloads WHERE (id = ?1 OR digest = ?1) AND +operation = ?2",
        {workload_name, operation});
    if (!workload) throw_not_found("NOT_FOUND", "workload of this operation", workload_name);
  }
  // A cohort that belongs to another workload gives way, as when a form changes only the workload.
  const MeasuredCohort* chosen = nullptr;
  for (const MeasuredCohort& cohort : cohorts) {
    if (workload && cohort.workload != workload) continue;
    if (chosen == nullptr || cohort.comparison_key == comparison_key) chosen = &cohort;
  }
  if (chosen != nullptr) return {chosen->workload, chosen};
  return {workload
              ? workload
              : index.integer("SELECT min(key) FROM workloads WHERE operation = ?", {operation})};
}

// The leading implementations along whichever axis has most cases that differ in nothing else.
Document sweep_of(Index& index, const Document& spec, const std::vector<MeasuredCohort>& cohorts,
                  const MeasuredCohort& selected) {
  const AxisValues origin = variable_axes(selected, spec);
  const std::string variant = variant_of(selected.facets);
  std::map<std::string, std::map<std::int64_t, const MeasuredCohort*>> lines;
  for (const MeasuredCohort& cohort : cohorts) {
    if (cohort.setting != selected.setting || variant_of(cohort.facets) != variant) continue;
    const AxisValues axes = variable_axes(cohort, spec);
    const std::string axis = sole_difference(origin, axes);
    if (!axis.empty() && axes.size() == origin.size()) lines[axis].emplace(axes.at(axis), &cohort);
  }
  if (lines.empty()) return nullptr;
  auto& [axis, line] = *std::max_element(
      lines.begin(), lines.end(),
      [](const auto& a, const auto& b) { return a.second.size() < b.second.size(); });
  line[origin.at(axis)] = &selected;

  Document series = array_of({});
  Cursor leader = index.query(R"(
    SELECT i.key, i.name, i.slug FROM implementations i JOIN (
      SELECT implementation, min(position) AS place FROM standings JOIN runs r ON r.key = run
      WHERE standings.cohort = ? GROUP BY implementation
        ORDER BY place LIMIT ?) ON i.key = implementation
    ORDER BY place)",
                              {selected.key, kMaxSeries});
  while (leader.next()) {
    std::map<std::int64_t, std::pair<double, std::string>> best;
    for (Cursor run = index.query(R"(
    SELECT cohort, min(value), id FROM runs
    WHERE implementation = ? AND eligible GROUP BY +cohort)",
                                  {leader.integer(0)});
         run.next();) {
      best[run.integer(0)] = {run.number(1).value_or(0), run.text(2)};
    }
    Document points = array_of({});
    for (const auto& [x, cohort] : line) {
      const auto run = best.find(cohort->key);
      if (run == best.end()) continue;
      append(points, object_of({{"x", x},
                                {"value", run->second.first},
                                {"runId", run->second.second},
                                {"workloadId", cohort->workload_id}}));
    }
    append(series, object_of({{"implementation",
                               object_of({{"name", leader.text(1)}, {"slug", leader.text(2)}})},
                              {"points", std::move(points)}}));
  }
  return object_of(
      {{"axis", axis},
       {"unit", index.texts("SELECT unit FROM cohorts WHERE key = ?", {selected.key}).at(0)},
       {"series", std::move(series)}});
}

Document workloads_of(Index& index, std::int64_t operation, std::optional<std::int64_t> selected) {
  return index.all(R"(
    SELECT id, digest, label, axes AS "axes:json", dtypes AS "dtypes:json",
      tolerance AS toleranceSummary, runs
    FROM (SELECT key AS chosen, coalesce((SELECT sum(size) FROM cohorts c
                                          WHERE c.operation = ?1 AND c.workload = w.key), 0) AS runs
          FROM workloads w WHERE operation = ?1 ORDER BY key = ?2 DESC, runs DESC, key LIMIT ?3)
      JOIN workloads ON key = chosen ORDER BY key)",
                   {operation, selected, kMaxRows});
}

Document implementations_of(Index& index, std::int64_t operation) {
  return index.all(R"(
    SELECT i.name, i.slug, i.language, b.evidence, b.value AS "best.value", b.unit AS "best.unit",
      1 AS "license.",
      i.license_declared AS "license.declared", i.license_concluded AS "license.concluded"
    FROM implementations i LEFT JOIN best_results b ON b.implementation = i.key WHERE operation = ?
    ORDER BY b.value IS NULL, b.unit, b.value LIMIT ?)",
                   {operation, kMaxRows});
}

}  // namespace

Document operation_view(Index& index, std::string_view operation, std::string_view workload,
                        std::string_view cohort) {
  const Transaction snapshot(index, Transaction::kRead);
  const std::int64_t key = operation_key(index, operation);
  const Document manifest = operation_manifest(index, key);
  const Document& spec = field(manifest, "spec");
  const std::vector<MeasuredCohort> cohorts = measured_cohorts(index, key);
  const Selection selected = select(index, key, cohorts, workload, cohort);
  const std::int64_t cohort_key = selected.cohort != nullptr ? selected.cohort->key : 0;
  return object_of(
      {{"operation", identity_of(index, key)},
       {"semantics", semantics_of(spec)},
       {"workloads", workloads_of(index, key, selected.workload)},
       {"selectedWorkloadId",
        field(index.first("SELECT id FROM workloads WHERE key = ?", {selected.workload}), "id")},
       {"cohortOptions", cohort_options(index, key, selected.workload)},
       {"cohort", cohort_summary(index, cohort_key)},
       {"records", ranked_rows(index, "true", {cohort_key, kMaxRows})},
       {"history", cohort_history(index, cohort_key)},
       {"sweep",
        selected.cohort != nullptr ? sweep_of(index, spec, cohorts, *selected.cohort) : Document()},
       {"headroom",
        run_headroom(index,
                     index.integer("SELECT record_run FROM cohorts WHERE key = ?", {cohort_key}))},
       {"implementations", implementations_of(index, key)},
       {"overflow", index.first(R"(
         SELECT max(0, (SELECT count(*) FROM workloads WHERE operation = ?1) - ?3) AS workloads,
           max(0, coalesce((SELECT size FROM cohorts WHERE key = ?2), 0) - ?3) AS records,
           max(0, (SELECT count(*) FROM implementations
             WHERE operation = ?1) - ?3) AS implementations)",
                                {key, cohort_key, kMaxRows})},
       {"coverage", index.first(R"(
         SELECT coalesce(sum(verified), 0) AS verified, coalesce(sum(reproducible),
           0) AS reproducible,
           coalesce(sum(size - verified - reproducible), 0) AS reported,
           max(last_observed_at) AS lastObservedAt FROM cohorts WHERE operation = ?)",
                                {key})},
       {"sources", operation_sources(index, key)},
       {"illustrative", is_illustrative(manifest)}});
}

}  // namespace warpmark::index
