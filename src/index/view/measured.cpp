#include "index/view/measured.hpp"

#include <algorithm>
#include <tuple>

#include "run/manifest/names.hpp"

namespace warpmark::index {

std::vector<MeasuredCohort> measured_cohorts(Index& index, std::int64_t operation) {
  std::vector<MeasuredCohort> cohorts;
  std::map<std::int64_t, std::int64_t> runs_by_workload;
  Cursor row = index.query(R"(
    SELECT c.key, size, workload, comparison_key,
      printf('%d %d %s %s %s', protocol, environment, metric, statistic, unit), w.id, label, facets,
      product, architecture, framework, cuda
    FROM cohorts c JOIN workloads w ON w.key = workload JOIN environments e ON e.key = environment
    WHERE c.operation = ? AND size > 0)",
                           {operation});
  while (row.next()) {
    cohorts.push_back({row.integer(0), row.integer(1), row.integer(2), row.text(3), row.text(4),
                       row.text(5), row.text(6), row.text(7), row.text(8), row.text(9),
                       row.text(10), row.text(11)});
    runs_by_workload[row.integer(2)] += row.integer(1);
  }
  const auto order = [&](const MeasuredCohort& cohort) {
    return std::tuple(-runs_by_workload[cohort.workload], cohort.workload, -cohort.size,
                      cohort.key);
  };
  std::sort(cohorts.begin(), cohorts.end(),
            [&](const auto& a, const auto& b) { return order(a) < order(b); });
  return cohorts;
}

AxisValues variable_axes(const MeasuredCohort& cohort, const Document& operation_spec) {
  AxisValues axes;
  for (const std::string_view facet : split_at(cohort.facets, ' ')) {
    const std::string_view name = facet.substr(0, facet.find('='));
    const std::string& role = text_at(member(field(operation_spec, "axes"), name), "role");
    if (name != facet && name != "seed" && role != "constant" && role != "derived") {
      axes.emplace(name, std::stoll(std::string(facet.substr(name.size() + 1))));
    }
  }
  return axes;
}

std::string sole_difference(const AxisValues& wanted, const AxisValues& other) {
  std::string axis;
  for (const auto& [name, value] : wanted) {
    const auto found = other.find(name);
    if (found == other.end() || (found->second != value && !axis.empty())) return "";
    if (found->second != value) axis = name;
  }
  return axis;
}

Document operation_manifest(Index& index, std::int64_t operation) {
  return field(index.first(R"(SELECT manifest AS "manifest:json" FROM operations WHERE key = ?)",
                           {operation}),
               "manifest");
}

}  // namespace warpmark::index
