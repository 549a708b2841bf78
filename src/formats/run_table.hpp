#pragma once

#include <span>
#include <string>
#include <vector>

#include "run/run.hpp"

namespace warpmark {

using CaseRuns = std::vector<Run>;  // one case, a Run for each backend

using TableRow = std::vector<std::string>;

struct RunTable {
  std::span<const CaseRuns> cases;
  std::string title;
  std::string conditions;
  std::vector<std::string> varying_axes;  // the first columns; the backend's comes next
  std::vector<TableRow> rows;             // the header first, and all of one length
};

// A table for each stretch of cases that share a suite, a routine and a protocol.
std::vector<RunTable> run_tables(const std::vector<CaseRuns>& cases);
std::string tables_text(const std::vector<CaseRuns>& cases);

// Columns two spaces apart. All but `text_column` align right.
std::string aligned_text(const std::vector<TableRow>& rows, size_t text_column);

// The axes that are set and are not at their defaults, as "name=value ...".
std::string case_label(const std::string& routine, const Axes& axes);

std::string microseconds_text(double value);

// FlashInfer's line for a Run with a timing, in milliseconds.
std::string perf_line(const Run& run);

}  // namespace warpmark
