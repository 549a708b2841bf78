#include <fmt/format.h>
#include <re2/re2.h>

#include <algorithm>
#include <limits>

#include "index/search/facets.hpp"
#include "index/view/lookup.hpp"
#include "index/view/rows.hpp"
#include "index/views.hpp"
#include "run/manifest/instant.hpp"
#include "run/manifest/names.hpp"

namespace warpmark::index {
namespace {

// A cursor is the key of the last row given. The next page starts after that row's place in the
// order, so rows added meanwhile shift nothing.
std::optional<std::int64_t> row_after(Index& index, const Page& page, const std::string& table) {
  static const RE2 kCursor("c([0-9a-f]{1,15})");
  if (page.limit < 1 || page.limit > kMaxRows) {
    throw Refusal(Refusal::kMalformed, "INVALID_LIMIT",
                  fmt::format("limit must be from 1 to {}", kMaxRows));
  }
  if (page.cursor.empty()) return std::nullopt;
  std::int64_t key = 0;
  if (!RE2::FullMatch(page.cursor, kCursor, RE2::Hex(&key)) ||
      !index.integer("SELECT 1 FROM " + table + " WHERE key = ?", {key})) {
    throw Refusal(Refusal::kMalformed, "INVALID_CURSOR",
                  "the cursor is not one that this list gave");
  }
  return key;
}

// `rows` have a `key`, and one more of them than the limit means that there is another page.
Document paged(std::string_view name, Document rows, const Page& page) {
  Document next;
  if (std::ssize(rows) > page.limit) {
    rows.erase(rows.size() - 1);
    next = fmt::format("c{:x}", integer_of(field(rows.back(), "key")).value_or(0));
  }
  for (Document& row : rows) row.erase("key");
  return object_of({{name, std::move(rows)}, {"nextCursor", next}, {"generatedAt", instant_now()}});
}

std::string instant_in(std::string_view since) {
  try {
    return since.empty() ? "" : normalized_instant(since);
  } catch (const InputError& error) {
    throw Refusal(Refusal::kMalformed, "INVALID_SINCE", error.what());
  }
}

Document environments_with(Index& index, std::string_view hardware) {
  Document keys = array_of({});
  for (Cursor row = index.query("SELECT key, product FROM environments"); row.next();) {
    if (names_hardware(hardware, row.text(1))) append(keys, row.integer(0));
  }
  return keys;
}

}  // namespace

Document list_runs(Index& index, const RunFilter& filter, const Page& page) {
  const Transaction snapshot(index, Transaction::kRead);
  const auto after = row_after(index, page, "runs");
  std::string sql = with_columns(R"(
    SELECT r.key, r.id, r.digest, {operation}, {implementation}, e.product AS "hardware.model",
      e.architecture AS "hardware.architecture", w.label AS workloadSummary, r.status, {primary},
      r.evidence, i.source_available AS "sourceAvailable:bool", src.label AS "source.name",
      src.slug AS "source.slug", r.observed_at AS observedAt
    FROM {runs} WHERE r.observed_at >= ?1 AND iif(?2 = '', r.eligible, r.status = ?2))");
  if (!filter.source.empty()) sql += " AND +r.source = (SELECT key FROM sources WHERE slug = ?3)";
  if (!filter.hardware.empty())
    sql +=
        " AND +r.cohort IN (SELECT c.key FROM cohorts c WHERE environment IN (SELECT value FROM "
        "json_each(?4)))";
  if (!filter.operation.empty())
    sql += " AND r.cohort IN (SELECT key FROM cohorts WHERE operation = ?5)";
  if (after)
    sql += " AND (r.observed_at, r.key) < (SELECT observed_at, key FROM runs WHERE key = ?6)";
  return paged(
      "runs",
      index.all(sql + " ORDER BY r.observed_at DESC, r.key DESC LIMIT ?7",
                {instant_in(filter.since), filter.status, filter.source,
                 filter.hardware.empty() ? Document() : environments_with(index, filter.hardware),
                 filter.operation.empty() ? 0 : operation_key(index, filter.operation), after,
                 page.limit + 1}),
      page);
}

Document list_records(Index& index, std::string_view operation, const Page& page) {
  const Transaction snapshot(index, Transaction::kRead);
  const auto after = row_after(index, page, "cohorts");
  std::string sql = with_columns(R"(
    SELECT c.key, c.comparison_key AS cohortKey, {operation}, w.id AS workloadId,
      w.label AS workloadSummary, e.product AS "hardware.model",
        e.architecture AS "hardware.architecture",
      e.summary AS environmentSummary, c.record_run AS "current", c.record_at AS since,
      (SELECT listed_at FROM runs WHERE key = c.record_run) AS indexedAt
    FROM cohorts c CROSS JOIN operations o ON o.key = c.operation
      JOIN workloads w ON w.key = c.workload
      JOIN environments e ON e.key = c.environment WHERE c.record_at NOT NULL)");
  if (!operation.empty()) sql += " AND c.operation = ?1";
  if (after)
    sql += " AND (c.record_at, c.key) < (SELECT record_at, key FROM cohorts WHERE key = ?2)";
  Document records =
      index.all(sql + " ORDER BY c.record_at DESC, c.key DESC LIMIT ?3",
                {operation.empty() ? 0 : operation_key(index, operation), after, page.limit + 1});
  for (Document& record : records) {
    put(record,
        {{"current", select_rows(index, "WHERE r.key = ?", {field(record, "current")}).at(0)},
         {"history", cohort_history(index, integer_of(field(record, "key")).value_or(0))}});
  }
  return paged("records", std::move(records), page);
}

Document list_operations(Index& index, std::string_view family, std::string_view tag,
                         const Page& page) {
  const Transaction snapshot(index, Transaction::kRead);
  const auto after = row_after(index, page, "operations");
  std::string sql =
      "SELECT key, slug, name, family, summary, run_count AS runs FROM operations WHERE true";
  if (!family.empty())
    sql +=
        " AND key IN (SELECT operation FROM operation_names WHERE folded = ?1 AND kind = 'family')";
  if (!tag.empty())
    sql += " AND key IN (SELECT operation FROM operation_names WHERE folded = ?2 AND kind = 'tag')";
  if (after)
    sql += " AND (-run_count, slug) > (SELECT -run_count, slug FROM operations WHERE key = ?3)";
  return paged("operations",
               index.all(sql + " ORDER BY run_count DESC, slug LIMIT ?4",
                         {folded(family), folded(tag), after, page.limit + 1}),
               page);
}

Document project_view(Index& index, std::string_view slug) {
  static const std::string kSql = with_columns(R"(
    SELECT i.name, i.slug, {operation}, i.language, 1 AS "license.",
      license_declared AS "license.declared", license_concluded AS "license.concluded"
    FROM implementations i JOIN operations o ON o.key = i.operation WHERE project = ?
    ORDER BY i.key DESC LIMIT ?)");
  const Transaction snapshot(index, Transaction::kRead);
  const auto key = index.integer("SELECT key FROM projects WHERE slug = ?", {slug});
  if (!key) throw_not_found("NOT_FOUND", "project", slug);
  return object_of(
      {{"project",
        index.first("SELECT name, slug, kind, url AS repositoryUrl FROM projects WHERE key = ?",
                    {key})},
       {"implementations", index.all(kSql, {key, kMaxRows})},
       {"standing", index.first(R"(
         SELECT count(DISTINCT s.cohort) AS records FROM implementations i
           JOIN runs r ON r.implementation = i.key JOIN standings s ON s.run = r.key
         WHERE project = ? AND rank = 1)",
                                {key})}});
}

Document list_hardware(Index& index) {
  return object_of({{"hardware", index.all(R"(
    SELECT product AS model, vendor, min(architecture) AS architecture, sum(size) AS runs,
      count(DISTINCT operation) AS operations
    FROM cohorts JOIN environments e ON e.key = environment WHERE size > 0
    GROUP BY product ORDER BY runs DESC)")}});
}

Document list_models(Index& index) {
  return object_of({{"models", index.all(R"(
    SELECT substr(name, 7) AS slug, count(*) AS operations FROM operation_names
    WHERE folded GLOB 'model*' AND kind = 'tag' AND name GLOB 'model:*'
    GROUP BY name ORDER BY operations DESC, name)")}});
}

Document model_view(Index& index, std::string_view slug) {
  const Document list =
      list_operations(index, "", fmt::format("model:{}", slug), {.limit = kMaxRows});
  if (field(list, "operations").empty()) throw_not_found("NOT_FOUND", "model", slug);
  return object_of(
      {{"model", object_of({{"slug", slug}})}, {"operations", field(list, "operations")}});
}

Document list_sources(Index& index) {
  static const std::string kSql = with_columns(R"(
    SELECT {source}, runs FROM sources src
      JOIN (SELECT source, count(*) AS runs FROM runs GROUP BY source) ON source = src.key
    ORDER BY runs DESC)");
  return object_of({{"sources", index.all(kSql)}});
}

Document coverage_view(Index& index) {
  const Transaction snapshot(index, Transaction::kRead);
  Document view = index.first(R"(
    SELECT (SELECT count(*) FROM operations) AS operations,
      (SELECT count(*) FROM implementations) AS implementations, coalesce(sum(size), 0) AS runs,
      count(*) AS cohorts, coalesce(sum(verified), 0) AS verified,
      coalesce(sum(reproducible), 0) AS reproducible,
      coalesce(sum(size - verified - reproducible), 0) AS reported,
      max(last_observed_at) AS lastObservedAt
    FROM cohorts WHERE size > 0)");
  put(view, "families", index.all(R"(
    SELECT family, count(*) AS operations, sum(run_count) AS runs
    FROM operations GROUP BY family ORDER BY runs DESC, family)"));
  return view;
}

Document feed_view(Index& index, std::string_view since) {
  static const std::string kRecordsSql = with_columns(R"(
    SELECT x.at, x.cause, r.id AS runId, (SELECT id FROM runs
      WHERE key = x.previous_run) AS previousRunId,
      {operation}, {implementation}, {primary}
    FROM record_events x CROSS JOIN {runs} WHERE r.key = x.run AND x.at >= ?
      ORDER BY x.at DESC LIMIT ?)");
  const Transaction snapshot(index, Transaction::kRead);
  const std::string start = std::max(instant_in(since), instant_days_ago(30));
  return object_of({{"records", index.all(kRecordsSql, {start, kMaxRows})},
                    {"imports", index.all(R"(
         SELECT at, label AS "source.name", slug AS "source.slug", runs
         FROM imports JOIN sources s ON s.key = source WHERE at >= ? ORDER BY at DESC LIMIT ?)",
                                          {start, kMaxRows})},
                    {"corrections", index.all(R"(
         SELECT at, action, (SELECT id FROM runs WHERE key = run) AS runId,
           (SELECT id FROM runs WHERE key = successor) AS successorId, reason
         FROM corrections WHERE at >= ? ORDER BY at DESC LIMIT ?)",
                                              {start, kMaxRows})},
                    {"generatedAt", instant_now()}});
}

}  // namespace warpmark::index
