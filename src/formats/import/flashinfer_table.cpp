#include "formats/import/flashinfer_table.hpp"

#include <fmt/format.h>
#include <re2/re2.h>

#include <algorithm>

#include "formats/import/csv_rows.hpp"
#include "formats/import/upstream.hpp"
#include "run/manifest/names.hpp"
#include "warpmark/error.hpp"

namespace warpmark::formats {
namespace {

constexpr std::size_t kMaxColumns = 500;

// Spreadsheets respell switches and numbers, so they are held as values and not as text.
Document typed(const std::string& cell) {
  static const RE2 kNumber(R"([-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d{1,2})?)");
  const std::string word = lowercased(cell);
  if (word == "true" || word == "false") return word == "true";
  if (!RE2::FullMatch(cell, kNumber)) return cell;
  const double number = number_in(cell, "a cell");
  const auto whole = integer_of(number);
  return whole ? Document(*whole) : Document(number);
}

Document cells_by_name(const std::vector<std::string>& header, const CsvRow& row) {
  static const RE2 kNumberWithComma(R"(-?[\d.]+,[\d.,]+([eE][-+]?\d+)?)");
  // FlashInfer quotes nothing, so a comma in the tag or command spills into further cells.
  const bool ends_in_text = header.back() == "repro_command";
  if (row.cells.size() < header.size() || (row.cells.size() > header.size() && !ends_in_text)) {
    throw InputError(
        fmt::format("the row has {} cells, and the header {}", row.cells.size(), header.size()));
  }
  Document cells = object_of({});
  for (std::size_t i = 0; i < header.size(); ++i) {
    if (RE2::FullMatch(row.cells[i], kNumberWithComma) && header[i] != "case_tag" &&
        !header[i].ends_with("_lens")) {
      throw InputError(fmt::format("{} must be a number such as 1234.5, not \"{:.40}\"", header[i],
                                   row.cells[i]));
    }
    if (!row.cells[i].empty() && row.cells[i] != "None") put(cells, header[i], typed(row.cells[i]));
  }
  for (const char* column : {"refcheck", "use_cupti", "no_cuda_graph", "allow_output_mismatch"}) {
    if (!field(cells, column).is_null() && !field(cells, column).is_boolean()) {
      throw InputError(
          fmt::format("{} must be True or False; is there a stray comma in the row?", column));
    }
  }
  return cells;
}

}  // namespace

bool is_outcome_column(const std::string& name) {
  static const RE2 kColumns(
      "routine|median_time|std_time|tflops|tb_per_sec|backend|resolved_backend|refcheck|"
      "no_cuda_graph|use_cupti|allow_output_mismatch|random_seed|case_tag|generate_repro_command|"
      "repro_command|enable_pdl|cold_l2_cache|x_");
  return RE2::FullMatch(name, kColumns);
}

std::vector<std::string> for_each_flashinfer_row(std::string_view text, const RowVisitor& visit) {
  static const RE2 kSeparator(R"((?i)median.time"? *([,;\t|])|([,;\t|]) *"?median.time)",
                              RE2::Latin1);
  std::vector<std::string> header;
  std::string after;
  std::string before;
  if (!RE2::PartialMatch({text.data(), text.size()}, kSeparator, &after, &before)) return header;

  const auto is_time_column = [](const std::string& cell) {
    return cell.size() < 16 && folded(cell) == "mediantime";
  };
  for (const CsvRow& row : csv_rows(text, (after + before)[0])) {
    if (std::ranges::any_of(row.cells, is_time_column)) {
      if (row.cells.size() > kMaxColumns) {
        throw InputError(fmt::format("the header has over {} columns", kMaxColumns));
      }
      header.clear();
      for (const std::string& cell : row.cells) header.push_back(token_of(cell));
    } else if (!header.empty()) {
      visit(row.line, [&] { return cells_by_name(header, row); });
    }
  }
  return header;
}

}  // namespace warpmark::formats
