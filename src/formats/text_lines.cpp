#include "formats/text_lines.hpp"

#include <fmt/format.h>

#include "warpmark/error.hpp"

namespace warpmark {

std::vector<TextLine> content_lines(std::string_view text, std::string_view source) {
  if (text.find('\0') != std::string_view::npos) {
    throw InputError(fmt::format("{} is not UTF-8 text; save it as UTF-8", source));
  }
  constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";
  constexpr std::string_view kBlanks = " \t\f\v\x1A";
  std::vector<TextLine> lines;
  for (int number = 1; !text.empty(); ++number) {
    std::string_view line = text.substr(0, text.find_first_of("\r\n"));
    text.remove_prefix(line.size());
    text.remove_prefix(text.starts_with("\r\n") ? 2 : std::min<size_t>(1, text.size()));

    // On any line, since files get concatenated.
    if (line.starts_with(kByteOrderMark)) line.remove_prefix(kByteOrderMark.size());
    const size_t first = line.find_first_not_of(kBlanks);
    if (first == std::string_view::npos || line[first] == '#') continue;
    lines.push_back({number, line.substr(first, line.find_last_not_of(kBlanks) + 1 - first)});
  }
  return lines;
}

}  // namespace warpmark
