#pragma once

#include <string>

namespace warpmark {

// A spreadsheet would run a cell that starts like a formula.
inline std::string without_formula(const std::string& text) {
  return text.find_first_of("=+-@\t\r") == 0 ? "'" + text : text;
}

inline std::string csv_cell(const std::string& cell) {
  if (cell.find_first_of(",\"\r\n") == std::string::npos) return cell;
  std::string text = "\"";
  for (const char letter : cell) text.append(letter == '"' ? 2 : 1, letter);
  return text + '"';
}

}  // namespace warpmark
