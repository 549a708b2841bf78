#include <fmt/format.h>

#include "cli/index_output.hpp"
#include "index/display.hpp"
#include "index/views.hpp"
#include "run/manifest/canonical.hpp"
#include "run/manifest/names.hpp"

namespace warpmark {
namespace {

std::vector<std::string> row_of(const Document& record) {
  const Document& current = field(record, "current");
  const auto gain = number_at(field(record, "history").back(), "improvementPct");
  return {text_at(record, "since").substr(0, 10),
          first_characters(text_at(record, "operation.name"), 40),
          first_characters(text_at(record, "workloadSummary"), 50),
          text_at(record, "hardware.model"),
          index::format_measurement(field(current, "primary")),
          gain ? fmt::format("-{:.1f}%", *gain) : "first",
          first_characters(text_at(current, "implementation.name"), 30),
          short_digest(text_at(current, "runDigest"), 12)};
}

}  // namespace

int records_command(Arguments arguments) {
  const Flags flags = parse_flags({"warpmark records",
                                   "List the best result of each comparison group, newest first.",
                                   {{"operation", FlagKind::kPositional, "only this operation's"},
                                    {"limit", FlagKind::kValue, "how many (default 50)"},
                                    index_flag(),
                                    json_flag()}},
                                  arguments);
  index::Index index = open_index(flags);
  TextRows rows;
  index::Page page;
  for (std::int64_t left = flags.integer("limit", 50, 1); left > 0; left -= page.limit) {
    page.limit = static_cast<int>(std::min<std::int64_t>(left, index::kMaxRows));
    const Document reply = index::list_records(index, flags.text("operation"), page);
    for (const Document& record : items_of(field(reply, "records"))) {
      flags.has("json") ? print_out(to_json_text(record) + "\n") : rows.push_back(row_of(record));
    }
    page.cursor = text_at(reply, "nextCursor");
    if (page.cursor.empty()) break;
  }
  if (!flags.has("json")) print_out(rows.empty() ? "No records.\n" : aligned(rows));
  return kExitFine;
}

}  // namespace warpmark
