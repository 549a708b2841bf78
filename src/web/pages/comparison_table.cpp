#include "web/pages/comparison_table.hpp"

#include "formats/csv_cell.hpp"
#include "index/display.hpp"
#include "run/manifest/names.hpp"

namespace warpmark::web {
namespace {

using Table = std::vector<std::vector<std::string>>;

Table table_of(const Document& comparison) {
  Table table = {{"run"}, {"implementation"}, {"result"}, {"rank"}};
  for (const Document& run : items_of(field(comparison, "runs"))) {
    table[0].push_back(text_at(run, "runId"));
    table[1].push_back(text_at(run, "implementation.name"));
    table[2].push_back(index::format_measurement(field(run, "primary")));
    table[3].push_back(index::format_rank(run));
  }
  for (const Document& fact : items_of(field(comparison, "fields"))) {
    table.push_back({text_at(fact, "field")});
    for (const Document& value : items_of(field(fact, "values"))) {
      table.back().push_back(to_plain_text(value));
    }
  }
  return table;
}

std::string markdown_text(std::string_view text) {
  std::string safe;
  for (const char letter : text) {
    if (std::string_view(R"(\`*_[]<>|&~$@:)").find(letter) != std::string::npos) safe += '\\';
    safe += letter == '\n' || letter == '\r' ? ' ' : letter;
  }
  return safe;
}

}  // namespace

std::string comparison_csv(const Document& comparison) {
  std::string text;
  for (std::vector<std::string>& row : table_of(comparison)) {
    for (std::string& cell : row) cell = csv_cell(without_formula(cell));
    text += joined(row, ",") + "\r\n";
  }
  return text;
}

std::string comparison_markdown(const Document& comparison) {
  Table table = table_of(comparison);
  table.emplace(table.begin() + 1, table[0].size(), "---");
  std::string text = markdown_text(text_at(comparison, "explanation")) + "\n\n";
  for (std::vector<std::string>& row : table) {
    for (std::string& cell : row) cell = markdown_text(cell);
    text += "| " + joined(row, " | ") + " |\n";
  }
  return text;
}

}  // namespace warpmark::web
