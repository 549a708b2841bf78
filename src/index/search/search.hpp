// The resolver: from a query to the runs that answer it.
#pragma once

#include <string>
#include <string_view>

#include "index/views.hpp"

namespace warpmark::index {

struct SearchOptions {
  std::string cohort = {};  // A comparison key that should lead.
  int limit = kMaxRows;     // Rows in each group.
};

// {query, interpretation{text, problems[{token, message}]}, mode: exact|chooser|browse|none,
//  operation{name, slug, family}, policyVersion, cohort, cohortOptions, bestVerified,
//  bestDeployable, groups{exact, compatible, reported, supportedUnmeasured} (of rows, best first
//  within a cohort), overflow (the same keys), matches[{slug, name, family, summary, runs}],
//  nearest{axis, requested, below, above (each {value, workloadId, label, run, query})}, sources,
//  generatedAt, illustrative}. Shapes are as in index/views.hpp. Only exact rows have a rank, and
//  an unmeasured row has no run's fields. `matches` are the other operations that might be meant.
Document search(Index& index, std::string_view query, const SearchOptions& options = {});

// The query that a request to /resolve/kernel stands for: {query?, operation?{family, name, axes},
// environment?{hardwareProduct, dtype}, policy?{minimumTrust, license, sourceRequired,
// installableRequired}}. Throws Refusal (422) for any other body.
std::string query_of_request(const Document& request);

}  // namespace warpmark::index
