#include "run/shell_words.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "warpmark/error.hpp"

namespace warpmark {
namespace {

bool is_blank(char letter) {
  return letter == ' ' || letter == '\t';
}

// Takes one word off the front of `rest`.
std::string take_word(std::string_view& rest) {
  std::string word;
  char quote = 0;
  for (; !rest.empty() && (quote != 0 || !is_blank(rest.front())); rest.remove_prefix(1)) {
    const char letter = rest.front();
    const bool escapes =
        letter == '\\' && quote != '\'' && rest.size() > 1 &&
        (quote == 0 || std::string_view("\"\\$`").find(rest[1]) != std::string_view::npos);
    if (escapes) {
      rest.remove_prefix(1);
      word += rest.front();
    } else if (quote == 0 && (letter == '\'' || letter == '"')) {
      quote = letter;
    } else if (quote != 0 && letter == quote) {
      quote = 0;
    } else {
      word += letter;
    }
  }
  if (quote != 0) throw InputError(fmt::format("a {} quote is never closed", quote));
  return word;
}

std::string shell_word(const std::string& word) {
  const auto is_plain = [](unsigned char letter) {
    return std::isalnum(letter) != 0 ||
           std::string_view("_-+=:,./@%").find(static_cast<char>(letter)) != std::string_view::npos;
  };
  if (!word.empty() && std::ranges::all_of(word, is_plain)) return word;
  std::string text = "'";
  for (const char letter : word) text += letter == '\'' ? "'\\''" : std::string(1, letter);
  return text + "'";
}

}  // namespace

std::vector<std::string> split_words(std::string_view line) {
  std::vector<std::string> words;
  while (!line.empty() && line.front() != '#') {
    if (is_blank(line.front())) {
      line.remove_prefix(1);
    } else {
      words.push_back(take_word(line));
    }
  }
  return words;
}

std::string join_words(std::span<const std::string> words) {
  std::string line;
  for (const std::string& word : words) line += (line.empty() ? "" : " ") + shell_word(word);
  return line;
}

}  // namespace warpmark
