#include <fmt/format.h>

#include <algorithm>

#include "index/policy/ranking.hpp"
#include "index/view/lookup.hpp"
#include "index/view/rows.hpp"
#include "index/views.hpp"

namespace warpmark::index {
namespace {

// Material fields are told apart by `identity`, since two labels may read alike.
constexpr std::string_view kFieldsSql = R"(
  SELECT o.name AS "material.operation", w.label AS "material.workload",
    (SELECT name FROM protocols WHERE key = c.protocol) AS "material.protocol",
    e.summary AS "material.environment", w.tolerance AS "material.correctness policy",
    c.metric || ' · ' || c.statistic || ' · ' || c.unit AS "material.metric",
    o.digest AS "identity.operation", w.digest AS "identity.workload",
    (SELECT digest FROM protocols WHERE key = c.protocol) AS "identity.protocol",
    e.digest AS "identity.environment", w.correctness_key AS "identity.correctness policy",
    c.metric || c.statistic || c.unit AS "identity.metric",
    e.architecture AS "context.architecture", e.cuda AS "context.CUDA",
    e.manifest ->> '$.spec.software.driver' AS "context.driver", e.framework AS "context.framework",
    CAST(r.sample_count AS TEXT) AS "context.samples", r.evidence AS "context.evidence",
    i.license_concluded AS "context.license", src.label AS "context.source",
    r.status AS "context.status", substr(r.observed_at, 1, 10) AS "context.observed",
    c.profile, c.comparison_key, r.eligible AS "eligible:bool", r.id
  FROM {runs} WHERE r.key = ?)";

Document compare_field(const std::vector<Document>& runs, const std::string& name, bool material) {
  const auto at = [&](const Document& run, const char* group) -> const Document& {
    return member(field(run, group), name);
  };
  const char* shown = material ? "material" : "context";
  const char* decisive = material ? "identity" : "context";
  Document values = array_of({});
  bool differs = false;
  for (const Document& run : runs) {
    append(values, at(run, shown));
    differs |= at(run, decisive) != at(runs[0], decisive);
  }
  return object_of({{"field", name},
                    {"material", material},
                    {"values", std::move(values)},
                    {"differs", differs}});
}

std::string objection_to(const std::vector<Document>& runs, const Document& mismatch) {
  if (runs.size() < 2) return "Fewer than two of these runs are in the index.";
  if (!mismatch.is_null()) {
    return fmt::format("These runs differ in {}, so they are shown side by side but not ranked.",
                       to_plain_text(mismatch));
  }
  for (const Document& run : runs) {
    if (!is_true(field(run, "eligible"))) {
      return fmt::format("Run {} failed or was withdrawn, so these runs are not ranked.",
                         text_at(run, "id"));
    }
  }
  return "";
}

}  // namespace

Document compare_view(Index& index, std::span<const std::string> runs) {
  static const std::string kSql = with_columns(kFieldsSql);
  if (runs.size() < 2 || runs.size() > 8)
    throw Refusal(Refusal::kInvalid, "INVALID_BODY", "compare takes 2 to 8 runs");
  const Transaction snapshot(index, Transaction::kRead);
  std::vector<Document> found;
  std::vector<std::string> missing;
  Document rows = array_of({});
  for (const std::string& name : runs) {
    try {
      const std::int64_t key = run_key(index, name);
      found.push_back(index.first(kSql, {key}));
      append(rows, select_rows(index, "WHERE r.key = ?", {key}).at(0));
    } catch (const Refusal&) {
      missing.push_back(name);
    }
  }

  Document fields = array_of({});
  Document mismatch;
  const Document first = found.empty() ? Document() : found[0];
  for (const bool material : {true, false}) {
    for (const auto& [name, value] : members_of(field(first, material ? "material" : "context"))) {
      append(fields, compare_field(found, name, material));
      if (material && mismatch.is_null() && is_true(field(fields.back(), "differs")))
        mismatch = name;
    }
  }
  const std::string objection = objection_to(found, mismatch);
  const bool comparable = objection.empty();
  if (!comparable) {
    for (Document& row : rows) put(row, {{"rank", nullptr}, {"tiedWithPrevious", false}});
  }
  return object_of(
      {{"runs", std::move(rows)},
       {"comparable", comparable},
       {"profile", comparable ? field(first, "profile") : Document()},
       {"comparisonKey", comparable ? field(first, "comparison_key") : Document()},
       {"fields", std::move(fields)},
       {"firstMaterialMismatch", mismatch},
       {"explanation", comparable
                           ? "These runs share a comparison group; ranks are within that group."
                           : objection},
       {"missingIds", missing},
       {"policyVersion", kRankingPolicy}});
}

}  // namespace warpmark::index
