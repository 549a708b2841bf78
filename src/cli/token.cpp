#include <fmt/format.h>

#include "cli/index_output.hpp"
#include "run/manifest/names.hpp"
#include "web/route.hpp"

namespace warpmark {

int token_command(Arguments arguments) {
  const Flags flags = parse_flags(
      {"warpmark token",
       "Create or revoke a token, which every write through `warpmark serve` needs.",
       {{"action", FlagKind::kPositional, "create, which replaces any of that name, or revoke"},
        {"name", FlagKind::kPositional, "who holds it; shown as the author of their notes"},
        {"maintainer", FlagKind::kSwitch, "also allow corrections, and reading issue reports"},
        {"quota", FlagKind::kValue, "requests a day (default 1000)"},
        index_flag()}},
      arguments);
  const std::string action = flags.text("action");
  const std::string name = flags.text("name");
  if (action != "create" && action != "revoke") throw InputError("say create or revoke");
  if (trimmed(name).empty() || !is_utf8_text(name) || character_count(name) > 200) {
    throw InputError("give the token a name of 1 to 200 characters");
  }
  if (action == "revoke") {
    index::Index index = open_index(flags);
    if (index::revoke_api_key(index, name)) return kExitFine;
    throw InputError(fmt::format("no token is named \"{}\"", printable(name)));
  }
  index::ApiKey key{name, {web::kSubmitScope}, flags.integer("quota", 1000, 1)};
  if (flags.has("maintainer")) key.scopes.emplace_back(web::kMaintainScope);
  index::Index index = open_index(flags, index::Index::kCreate);
  print_out(index::create_api_key(index, key) + "\n");
  return kExitFine;
}

}  // namespace warpmark
