#include <fmt/format.h>

#include "cli/index_output.hpp"
#include "formats/import/manifest_reader.hpp"
#include "run/manifest/schemas.hpp"

namespace warpmark {

int manifest_command(Arguments arguments) {
  const Flags flags =
      parse_flags({"warpmark manifest",
                   "Check manifests, print their digests, or print a kind's JSON Schema.",
                   {{"action", FlagKind::kPositional, "validate, digest or schema"},
                    {"files", FlagKind::kPositionals,
                     "YAML or JSON files; for schema, a kind such as BenchmarkRun"},
                    json_flag()}},
                  arguments);
  const std::string action = flags.text("action");
  if ((action != "validate" && action != "digest" && action != "schema") || !flags.has("files")) {
    throw InputError(
        "usage: warpmark manifest validate|digest FILE..., or warpmark manifest schema KIND");
  }
  if (action == "schema") {
    Document schema = schema::to_json_schema(schema_of(manifest_kind_named(flags.text("files"))));
    put(schema, "$schema", "https://json-schema.org/draft/2020-12/schema");
    print_out(schema.dump(2) + "\n");
    return kExitFine;
  }

  int status = kExitFine;
  for (const std::string& file : flags.list("files")) {
    try {
      const std::vector<Manifest> manifests = formats::read_manifest_file(file);
      for (const Manifest& manifest : manifests) {
        const std::string subject = fmt::format("{} {}", name_of(manifest.kind()), manifest.name());
        if (flags.has("json")) {
          print_out(to_json_text(object_of({{"file", file},
                                            {"kind", name_of(manifest.kind())},
                                            {"name", manifest.name()},
                                            {"digest", manifest.digest()}})) +
                    "\n");
        } else if (action == "validate") {
          print_out(fmt::format("{}: valid {}\n", file, subject));
        } else {
          const bool is_alone = manifests.size() == 1 && flags.list("files").size() == 1;
          print_out(manifest.digest() + (is_alone ? "" : "  " + subject) + "\n");
        }
      }
    } catch (const InputError& error) {
      fmt::print(stderr, "warpmark: {}\n", printable(error.what()));
      status = kExitUsage;
    }
  }
  return status;
}

}  // namespace warpmark
