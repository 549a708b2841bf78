#include "web/pages/highlight.hpp"

#include <fmt/format.h>
#include <re2/re2.h>

#include <cctype>
#include <set>

#include "run/manifest/names.hpp"
#include "web/markup.hpp"

namespace warpmark::web {
namespace {

// Each token may run to the end of its line or of the file, so that no search fails and starts
// over.
constexpr const char* kCommonTokens =
    R"(|"(?:[^"\\\n]|\\.)*"?|\d(?:[eE][-+]|[\w.'])*|[A-Za-z_]\w*)";

struct Grammar {
  Grammar(const std::string& own_tokens, std::string_view keyword_list, char comment_start)
      : token(own_tokens + kCommonTokens, RE2::Latin1), comment(comment_start) {
    for (const std::string_view word : split_at(keyword_list, ' ')) keywords.insert(word);
  }

  [[nodiscard]] std::string_view style_of(std::string_view text) const {
    const char first = text.front();
    if (first == comment) return "comment";
    if (first == '#' || first == '@') return "directive";
    if (text.find_first_of("\"'") == 0 || text.starts_with("R\"")) return "string";
    if (std::isdigit(static_cast<unsigned char>(first)) != 0) return "number";
    return keywords.contains(text) ? "keyword" : "";
  }

  RE2 token;
  char comment;
  std::set<std::string_view> keywords;
};

const Grammar* grammar_of(std::string_view language) {
  static const Grammar kPython(
      R"(#.*|@[\w.]+|(?s:"""(?:[^\\]|\\.?)*?(?:"""|\z)|'''(?:[^\\]|\\.?)*?(?:'''|\z))|)"
      R"('(?:[^'\\\n]|\\.)*'?)",
      "False None True and as assert async await break class continue def del elif else except "
      "finally for from global if import in is lambda nonlocal not or pass raise return try while "
      "with yield",
      '#');
  static const Grammar kCpp(
      R"re(//.*|/\*(?s:.*?)(?:\*/|\z)|#\w+|R"\((?s:.*?)(?:\)"|\z)|'(?:[^'\\\n]|\\.)*'?)re",
      "__device__ __forceinline__ __global__ __host__ __launch_bounds__ __restrict__ __shared__ "
      "alignas asm auto bool break case catch char class const constexpr continue default do "
      "double "
      "else enum extern false float for if inline int long namespace nullptr private public "
      "reinterpret_cast return short sizeof static static_assert static_cast struct switch "
      "template "
      "throw true try typedef typename union unsigned using void volatile while",
      '/');
  return language == "python" ? &kPython : language == "cpp" ? &kCpp : nullptr;
}

class Listing {
 public:
  // A token of several lines gets a span on each.
  void add(std::string_view text, std::string_view style) {
    for (std::size_t end = 0; end != std::string::npos; text.remove_prefix(end + 1)) {
      end = text.find('\n');
      if (!style.empty()) html_.append(R"(<span class=")").append(style).append(R"(">)");
      append_escaped(html_, text.substr(0, end));
      if (!style.empty()) html_ += "</span>";
      if (end == std::string::npos) return;
      html_ += fmt::format("\n</span><span id=\"L{}\">", ++line_);
    }
  }
  std::string finish() && { return std::move(html_) + "</span>"; }

 private:
  int line_ = 1;
  std::string html_ = R"(<span id="L1">)";
};

}  // namespace

std::string highlighted(std::string_view source, std::string_view language) {
  Listing listing;
  const Grammar* grammar = grammar_of(language);
  std::size_t written = 0;
  re2::StringPiece match;
  for (std::size_t next = 0;
       grammar != nullptr && grammar->token.Match({source.data(), source.size()}, next,
                                                  source.size(), RE2::UNANCHORED, &match, 1);) {
    const auto start = static_cast<std::size_t>(match.data() - source.data());
    next = start + match.size();
    const std::string_view token = source.substr(start, match.size());
    const std::string_view style = grammar->style_of(token);
    if (style.empty()) continue;
    listing.add(source.substr(written, start - written), "");
    listing.add(token, style);
    written = next;
  }
  listing.add(source.substr(written), "");
  return std::move(listing).finish();
}

}  // namespace warpmark::web
