// The problem definition that SOL-ExecBench and FlashInfer-Bench share.
#pragma once

#include <string>
#include <vector>

#include "formats/import/session.hpp"

namespace warpmark::formats {

inline constexpr std::string_view kDefinitionComparator = "sol_execbench_eval";

Manifest add_definition(Session& session, const Document& definition,
                        std::vector<std::string> tags);
// A workload's axes under the names that manifests use.
Document workload_axes(const Document& workload);
// Warns of the members of `object` that are not among the space-separated `known`.
void warn_of_unknown_keys(Session& session, const char* what, const Document& object,
                          std::string_view known);

}  // namespace warpmark::formats
