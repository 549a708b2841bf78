// A workload's searchable properties, packed into one string so that matching parses nothing.
#pragma once

#include <string>
#include <string_view>

#include "index/search/query.hpp"
#include "run/manifest/document.hpp"

namespace warpmark::index {

// Such as " [64,4096] [4096] batch_size=64 dtype:bf16 layout:row_major ".
std::string workload_facets(const Document& workload_spec, const Document& axes,
                            const Document& dtypes, const Document& operation_spec);

// Whether the workload has the query's shape and axis values.
bool is_requested_case(const Query& query, std::string_view facets);
// Equal for workloads with the same dtypes and options.
std::string variant_of(std::string_view facets);

// Whether `product` has the words of `requested` in it, whole: B200 is not GB200.
bool names_hardware(std::string_view requested, std::string_view product);

// [{field, requested, observed}] for each thing that the query asks and the workload is not.
// An operation whose slug names a dtype works in it, whatever its tensors hold.
Document workload_mismatches(const Query& query, std::string_view facets,
                             std::string_view operation_slug);

}  // namespace warpmark::index
