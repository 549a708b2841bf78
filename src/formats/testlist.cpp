#include "formats/testlist.hpp"

#include <fmt/format.h>

#include "formats/text_lines.hpp"
#include "run/files.hpp"
#include "run/shell_words.hpp"
#include "warpmark/error.hpp"

namespace warpmark {

std::vector<TestlistLine> read_testlist(const std::string& path) {
  const std::string text = read_file(path);
  std::vector<TestlistLine> lines;
  for (const TextLine& text_line : content_lines(text, path)) {
    TestlistLine& line = lines.emplace_back();
    line.place = fmt::format("{}:{}", path, text_line.number);
    try {
      line.words = split_words(text_line.text);
    } catch (const InputError& error) {
      line.error = error.what();
    }
  }
  return lines;
}

}  // namespace warpmark
