#include "cli/author.hpp"

#include "run/manifest/names.hpp"
#include "warpmark/error.hpp"

namespace warpmark {

Flag author_flag() {
  return {"author", FlagKind::kValue, "the name to show with it (default: owner)"};
}

std::string author_of(const Flags& flags) {
  std::string name = flags.text("author", "owner");
  if (trimmed(name).empty() || !is_utf8_text(name) || character_count(name) > 200)
    throw InputError("--author takes a name of 1 to 200 characters");
  return name;
}

}  // namespace warpmark
