// The rows of a CSV file in flashinfer_benchmark.py's form, as people save it.
#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "run/manifest/document.hpp"

namespace warpmark::formats {

// Columns that tell of the measurement. Every other one that has a value is part of the case.
bool is_outcome_column(const std::string& name);

// `cells` gives the row's values by column, less the empty ones, or throws InputError.
using RowVisitor = std::function<void(std::int64_t line, const std::function<Document()>& cells)>;

// Returns the header, which is empty if `text` has none.
std::vector<std::string> for_each_flashinfer_row(std::string_view text, const RowVisitor& visit);

}  // namespace warpmark::formats
