// An operation's ranked cohorts, with what it takes to choose among them.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "index/index.hpp"

namespace warpmark::index {

struct MeasuredCohort {
  std::int64_t key = 0;
  std::int64_t size = 0;
  std::int64_t workload = 0;
  std::string comparison_key;
  // Equal for cohorts that differ only in their workload.
  std::string setting;
  std::string workload_id;
  std::string workload_label;
  std::string facets;
  std::string product;
  std::string architecture;
  std::string framework;
  std::string cuda;
};

// The workload with most runs comes first, and within a workload the largest cohort.
std::vector<MeasuredCohort> measured_cohorts(Index& index, std::int64_t operation);

using AxisValues = std::map<std::string, std::int64_t, std::less<>>;

// A case's variable axes. Its seed is no dimension of the work, so it is left out.
AxisValues variable_axes(const MeasuredCohort& cohort, const Document& operation_spec);
// The one axis of `wanted` on which `other` differs, or "" if there are none or several.
std::string sole_difference(const AxisValues& wanted, const AxisValues& other);

Document operation_manifest(Index& index, std::int64_t operation);

}  // namespace warpmark::index
