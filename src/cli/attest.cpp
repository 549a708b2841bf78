#include "cli/author.hpp"
#include "cli/index_output.hpp"
#include "index/annotations.hpp"

namespace warpmark {

int attest_command(Arguments arguments) {
  const Flags flags = parse_flags(
      {"warpmark attest",
       "Leave a note on a run. It changes neither rank nor evidence; `warpmark rerun` can.",
       {{"id", FlagKind::kPositional, "the run's id or digest, or the first 8 digits of that"},
        {"body", FlagKind::kValue, "the note, of at most 2,000 characters"},
        {"type",
         FlagKind::kValue,
         "default environment_note",
         {"reproduced", "could_not_reproduce", "environment_note", "regression_observed"}},
        author_flag(),
        index_flag(),
        json_flag()}},
      arguments);
  if (!flags.has("id")) throw InputError("name the run; `warpmark search` gives ids");
  if (!flags.has("body")) throw InputError("give the note, with --body");
  const Document body =
      object_of({{"type", flags.text("type", "environment_note")}, {"body", flags.text("body")}});
  index::Index index = open_index(flags);
  print_reply(flags, index::file_attestation(index, flags.text("id"), author_of(flags), body),
              [](const Document&) { return std::string("Filed\n"); });
  return kExitFine;
}

}  // namespace warpmark
