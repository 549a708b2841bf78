#include <fmt/format.h>

#include "cli/author.hpp"
#include "cli/index_output.hpp"
#include "index/annotations.hpp"

namespace warpmark {
namespace {

std::string as_text(const Document& reply) {
  if (is_true(field(reply, "superseded"))) return "Superseded\n";
  const std::string& leader = text_at(reply, "newLeaderRunId");
  return leader.empty() ? "Retracted. Its comparison group has no ranked run left\n"
                        : fmt::format("Retracted. Its comparison group is led by {}\n", leader);
}

}  // namespace

int retract_command(Arguments arguments) {
  const Flags flags = parse_flags(
      {"warpmark retract",
       "Take a run out of the ranks for good. It stays in the index, with the reason.",
       {{"id", FlagKind::kPositional, "the run's id or digest, or the first 8 digits of that"},
        {"reason", FlagKind::kValue, "why; shown with the run"},
        {"superseded-by", FlagKind::kValue, "the run that replaces it, if one does"},
        author_flag(),
        index_flag(),
        json_flag()}},
      arguments);
  if (!flags.has("id")) throw InputError("name the run; `warpmark search` gives ids");
  if (!flags.has("reason")) throw InputError("say why, with --reason");
  const bool supersedes = flags.has("superseded-by");
  Document body = object_of({{"action", supersedes ? "supersede" : "retract"},
                             {"runId", flags.text(supersedes ? "superseded-by" : "id")},
                             {"reason", flags.text("reason")}});
  if (supersedes) put(body, "supersedesRunId", flags.text("id"));
  index::Index index = open_index(flags);
  print_reply(flags, index::file_correction(index, author_of(flags), body), as_text);
  return kExitFine;
}

}  // namespace warpmark
