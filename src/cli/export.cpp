#include "index/export.hpp"

#include <fmt/format.h>
#include <unistd.h>

#include <cstdio>
#include <cstring>

#include "cli/index_output.hpp"
#include "run/files.hpp"
#include "run/manifest/canonical.hpp"
#include "run/manifest/instant.hpp"

namespace warpmark {
namespace {

namespace fs = std::filesystem;

// Takes its final name only once it is complete and on disk, so an older export is never damaged.
class PartialFile {
 public:
  explicit PartialFile(const fs::path& folder)
      : path_(folder / fmt::format(".warpmark-export-{}", getpid())),
        file_(std::fopen(path_.c_str(), "wb"), std::fclose) {
    if (!file_)
      throw InputError(
          fmt::format("cannot write in {}: {}", folder.string(), std::strerror(errno)));
  }
  PartialFile(const PartialFile&) = delete;
  PartialFile& operator=(const PartialFile&) = delete;
  ~PartialFile() { std::remove(path_.c_str()); }

  void write(std::string_view bytes) {
    check(std::fwrite(bytes.data(), 1, bytes.size(), file_.get()) == bytes.size());
  }
  const fs::path& finish() {
    check(std::fflush(file_.get()) == 0 && fsync(fileno(file_.get())) == 0);
    return path_;
  }

 private:
  static void check(bool written) {
    if (!written) throw Error(fmt::format("cannot write the export: {}", std::strerror(errno)));
  }

  fs::path path_;
  std::unique_ptr<std::FILE, int (*)(std::FILE*)> file_;
};

}  // namespace

int export_command(Arguments arguments) {
  const Flags flags = parse_flags(
      {"warpmark export",
       "Write the whole index as a catalog that `warpmark import` reads.",
       {{"output",
         FlagKind::kValue,
         "a folder (default: this one), a file (compressed if it ends in .zst), or - for standard "
         "output",
         {},
         'o'},
        {"public", FlagKind::kSwitch, "leave out issue reports and hidden attestations"},
        index_flag()}},
      arguments);
  const fs::path source = index::index_path(flags.text("index"));
  if (!fs::exists(source))
    throw InputError(fmt::format("there is no index at {}", source.string()));
  index::Index index = open_index(flags);
  const auto audience = flags.has("public") ? index::Audience::kPublic : index::Audience::kOwner;
  fs::path output = flags.text("output", ".");
  if (output == "-") {
    index::write_catalog(index, audience, print_out);
    return kExitFine;
  }

  const bool is_folder = fs::is_directory(output);
  if (!is_folder && fs::exists(output) &&
      (!fs::is_regular_file(output) || fs::equivalent(output, source))) {
    throw InputError(fmt::format("{} is not a file that an export may replace", output.string()));
  }
  PartialFile file(is_folder ? output : fs::absolute(output).parent_path());
  const auto write =
      is_folder || output.extension() == ".zst" ? index::export_catalog : index::write_catalog;
  write(index, audience, [&](std::string_view bytes) { file.write(bytes); });
  const fs::path& written = file.finish();
  if (is_folder) {
    output /= fmt::format("catalog-{}-{}.jsonl.zst", instant_now().substr(0, 10),
                          short_digest(digest_of_bytes(read_file(written, SIZE_MAX))));
  }
  fs::rename(written, output);
  print_out(output.lexically_normal().string() + "\n");
  return kExitFine;
}

}  // namespace warpmark
