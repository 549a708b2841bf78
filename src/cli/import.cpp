#include "formats/import/import.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "cli/index_output.hpp"
#include "index/store/publisher.hpp"
#include "run/manifest/names.hpp"

namespace warpmark {
namespace {

Document summary_of(const index::Publisher& publisher, const formats::ImportReport& report,
                    bool dry_run) {
  Document added = object_of({});
  Document known = object_of({});
  for (const auto& [table, tally] : publisher.tallies()) {
    if (tally.added > 0) put(added, table, tally.added);
    if (tally.known > 0) put(known, table, tally.known);
  }
  Document skipped = array_of({});
  for (const formats::Skipped& skip : report.skipped) {
    append(skipped, object_of({{"count", skip.count},
                               {"reason", skip.reason},
                               {"first", skip.where},
                               {"faulty", skip.faulty}}));
  }
  return object_of({{"dryRun", dry_run},
                    {"added", std::move(added)},
                    {"known", std::move(known)},
                    {"skipped", std::move(skipped)}});
}

std::string as_text(const Document& summary) {
  const auto counts = [&](const char* group) {
    TextRows rows;
    for (const auto& [table, count] : members_of(field(summary, group))) {
      rows.push_back({fmt::format("{:>7}", to_plain_text(count)), joined(words_of(table), " ")});
    }
    return rows;
  };
  TextRows skipped;
  for (const Document& skip : items_of(field(summary, "skipped"))) {
    skipped.push_back(
        {fmt::format("{:>7}", to_plain_text(field(skip, "count"))),
         fmt::format("{} (first at {})", text_at(skip, "reason"), text_at(skip, "first"))});
  }
  const bool dry_run = is_true(field(summary, "dryRun"));
  const char* heading = dry_run ? "Would add (dry run)\n" : "Added\n";
  return (field(summary, "added").empty() ? "Nothing new\n" : heading + aligned(counts("added"))) +
         section("Already in the index", counts("known")) + section("Skipped", skipped);
}

}  // namespace

int import_command(Arguments arguments) {
  const Flags flags = parse_flags(
      {"warpmark import",
       "Add results to the index, in one transaction. The format of each file is recognised.",
       {{"paths", FlagKind::kPositionals, "files and folders"},
        index_flag(),
        {"dry-run", FlagKind::kSwitch, "say what would be added, and change nothing"},
        {"source", FlagKind::kValue,
         "what to call the origin of manifests and `bench --json` lines"},
        {"hardware", FlagKind::kValue, "the GPU that a FlashInfer CSV was measured on"},
        {"top", FlagKind::kValue, "of a leaderboard, keep only this many leaders"},
        json_flag()}},
      arguments);
  const std::vector<std::string> names = flags.list("paths");
  if (names.empty()) throw InputError("name the files or folders to import");
  formats::ImportOptions options{flags.text("source"), flags.text("hardware")};
  if (flags.has("top")) options.top = flags.integer("top", 1, 1);

  const bool dry_run = flags.has("dry-run");
  index::Index index =
      open_index(flags, dry_run ? index::Index::kTreatAsEmpty : index::Index::kCreate);
  index::Publisher publisher(index, index::Publisher::kImported);
  formats::ImportReport report;
  try {
    report = formats::import_paths(std::vector<std::filesystem::path>(names.begin(), names.end()),
                                   publisher, options);
    if (!dry_run) publisher.commit();
  } catch (const InputError& error) {
    throw InputError(printable(error.what()) + "; nothing was imported");
  } catch (const index::StorageError& error) {
    throw Error(fmt::format("{}; nothing was imported", error.what()));
  }
  for (const std::string& warning : report.warnings)
    fmt::print(stderr, "warning: {}\n", printable(warning));
  print_reply(flags, summary_of(publisher, report, dry_run), as_text);
  const bool faulty = std::any_of(report.skipped.begin(), report.skipped.end(),
                                  [](const auto& skip) { return skip.faulty; });
  return faulty ? kExitFailed : kExitFine;
}

}  // namespace warpmark
