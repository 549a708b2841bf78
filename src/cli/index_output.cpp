#include "cli/index_output.hpp"

#include <fmt/format.h>
#include <re2/re2.h>

#include "index/display.hpp"
#include "run/manifest/canonical.hpp"
#include "run/manifest/names.hpp"

namespace warpmark {

Flag index_flag() {
  return {"index", FlagKind::kValue,
          "the index file (default: $WARPMARK_INDEX, else in the XDG data folder)"};
}

Flag json_flag() {
  return {"json", FlagKind::kSwitch, "print JSON"};
}

index::Index open_index(const Flags& flags, index::Index::IfMissing if_missing) {
  return {index::index_path(flags.text("index")), if_missing};
}

std::string printable(std::string_view text) {
  static const RE2 kControl(R"([\x00-\x1F\x7F]|\xC2[\x80-\x9F])", RE2::Latin1);
  std::string result(text);
  RE2::GlobalReplace(&result, kControl, " ");
  return result;
}

std::string aligned(const TextRows& rows) {
  std::vector<std::size_t> widths;
  for (const auto& row : rows) {
    widths.resize(std::max(widths.size(), row.size()));
    for (std::size_t i = 0; i < row.size(); ++i)
      widths[i] = std::max(widths[i], character_count(row[i]));
  }
  std::string text;
  for (const auto& row : rows) {
    std::string line;
    for (std::size_t i = 0; i < row.size(); ++i) {
      if (widths[i] > 0)
        line += "  " + printable(row[i]) + std::string(widths[i] - character_count(row[i]), ' ');
    }
    text += line.substr(0, line.find_last_not_of(' ') + 1) + "\n";
  }
  return text;
}

std::string section(std::string_view heading, const TextRows& rows) {
  return rows.empty() ? "" : fmt::format("\n{}\n{}", printable(heading), aligned(rows));
}

TextRows fact_rows(const Document& facts) {
  TextRows rows;
  for (const Document& fact : items_of(facts))
    rows.push_back({text_at(fact, "key"), text_at(fact, "value")});
  return rows;
}

TextRows result_rows(const Document& rows, bool with_workload) {
  TextRows table;
  for (const Document& row : items_of(rows)) {
    const std::string& name = text_at(row, "implementation.name");
    const std::string& project = text_at(row, "project.name");
    const std::string& digest = text_at(row, "runDigest");
    table.push_back(
        {index::format_rank(row), index::format_measurement(field(row, "primary")),
         first_characters(name, 40), project == name ? "" : first_characters(project, 28),
         text_at(row, "hardware.model"),
         with_workload ? first_characters(text_at(row, "workloadSummary"), 60) : "",
         text_at(row, "evidence"),
         digest.empty() ? text_at(row, "implementation.slug") : short_digest(digest, 12)});
  }
  return table;
}

void print_reply(const Flags& flags, const Document& reply,
                 std::string (*as_text)(const Document&)) {
  print_out(flags.has("json") ? to_json_text(reply) + "\n" : as_text(reply));
}

}  // namespace warpmark
