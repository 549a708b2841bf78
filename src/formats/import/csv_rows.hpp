#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace warpmark::formats {

struct CsvRow {
  std::int64_t line = 0;
  std::vector<std::string> cells;  // Trimmed.
};

// RFC 4180, with any line ending. Rows with nothing in them are left out. Throws InputError for a
// quote that is never closed.
std::vector<CsvRow> csv_rows(std::string_view text, char separator);

}  // namespace warpmark::formats
