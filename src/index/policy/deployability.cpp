#include "index/policy/deployability.hpp"

#include <re2/re2.h>

#include <algorithm>

#include "index/policy/spdx_identifiers.hpp"
#include "run/manifest/document.hpp"
#include "run/manifest/names.hpp"
#include "run/shell_words.hpp"

namespace warpmark::index {
namespace {

std::optional<std::string> listed_spelling(std::string_view list, std::string_view identifier) {
  for (const std::string_view known : split_at(list, ' ')) {
    if (known.size() == identifier.size() && lowercased(known) == lowercased(identifier)) {
      return std::string(known);
    }
  }
  return std::nullopt;
}

std::optional<std::string> license_identifier(const std::string& word) {
  static const RE2 kReference(R"((DocumentRef-[\w.-]+:)?LicenseRef-[\w.-]+)");
  if (RE2::FullMatch(word, kReference)) return word;
  const bool or_later = word.ends_with('+');
  const auto listed =
      listed_spelling(kSpdxLicenses, word.substr(0, word.size() - (or_later ? 1 : 0)));
  return listed && or_later ? *listed + "+" : listed;
}

std::optional<std::string> command_of(const Document& install) {
  if (const std::string& given = text_at(install, "command"); !given.empty()) return given;
  const auto with = [&](const char* base, const char* separator, const char* detail) {
    const std::string& suffix = text_at(install, detail);
    return text_at(install, base) + (suffix.empty() ? "" : separator + suffix);
  };
  const std::string& kind = text_at(install, "kind");
  if (text_at(install, kind == "git" ? "repository" : "package").empty()) return std::nullopt;
  using Words = std::vector<std::string>;
  if (kind == "git")
    return join_words(Words{"pip", "install", "git+" + with("repository", "@", "commit")});
  if (kind == "pip") return join_words(Words{"pip", "install", with("package", "==", "version")});
  if (kind == "container")
    return join_words(Words{"docker", "pull", with("package", ":", "version")});
  return std::nullopt;
}

bool is_pinned(const std::string& kind, const std::string& command) {
  static const RE2 kPip("==|@");
  static const RE2 kGit(R"(@[\w.-]+'?$)");
  static const RE2 kContainer(R"(:[\w.-]+'?$)");
  if (kind == "container")
    return RE2::PartialMatch(command, kContainer) && !command.ends_with(":latest");
  return (kind == "pip" || kind == "git") &&
         RE2::PartialMatch(command, kind == "pip" ? kPip : kGit);
}

}  // namespace

std::optional<std::string> spdx_expression(std::string_view text) {
  static const RE2 kWord(R"(\s*([()]|[^\s()]+))");
  // Each word becomes a letter: L a licence, E an exception, & an operator, W for WITH.
  static const RE2 kGrammar(R"(\(*L(WE)?\)*(&\(*L(WE)?\)*)*)");
  std::string letters;
  std::string corrected;
  int depth = 0;
  re2::StringPiece rest(text.data(), text.size());
  for (std::string word; RE2::Consume(&rest, kWord, &word);) {
    if (word == "(" || word == ")") {
      depth += word == "(" ? 1 : -1;
      letters += word;
    } else if (word == "AND" || word == "OR" || word == "WITH") {
      letters += word == "WITH" ? 'W' : '&';
    } else {
      const bool is_exception = letters.ends_with('W');
      const auto known =
          is_exception ? listed_spelling(kSpdxExceptions, word) : license_identifier(word);
      if (!known) return std::nullopt;
      letters += is_exception ? 'E' : 'L';
      word = *known;
    }
    if (depth < 0) return std::nullopt;
    corrected += (corrected.empty() || corrected.ends_with('(') || word == ")" ? "" : " ") + word;
  }
  return depth == 0 && RE2::FullMatch(letters, kGrammar) ? std::optional(corrected) : std::nullopt;
}

const Document& source_file_digest(const Document& implementation) {
  const Document& own = field(implementation, "spec.source.contentDigest");
  return own.is_null() ? field(implementation, "metadata.labels.mirror") : own;
}

Deployability assess_deployability(const Document& implementation) {
  const Document& spec = field(implementation, "spec");
  static const RE2 kPermissive(R"(Apache-2\.0|MIT|BSD-[23]-Clause|ISC|Zlib|BSL-1\.0)");
  Deployability result;
  const std::string& concluded = text_at(spec, "licensing.concluded");
  result.license =
      spdx_expression(concluded.empty() ? text_at(spec, "licensing.declared") : concluded);
  result.permissive = result.license && RE2::FullMatch(*result.license, kPermissive);
  result.source_available = !source_file_digest(implementation).is_null() ||
                            !field(spec, "projectRevision.repository").is_null();
  if (const auto& variants = items_of(field(spec, "buildVariants")); !variants.empty()) {
    result.install_kind = text_at(variants[0], "install.kind");
    result.install_command = command_of(field(variants[0], "install"));
    result.pinned = is_pinned(*result.install_kind, result.install_command.value_or(""));
  }
  if (!result.source_available) result.obstacles.emplace_back("NO_PUBLIC_SOURCE");
  if (!result.install_kind) result.obstacles.emplace_back("NO_INSTALL_RECIPE");
  if (result.install_kind && !result.pinned) result.obstacles.emplace_back("INSTALL_UNPINNED");
  if (!result.license) result.obstacles.emplace_back("LICENSE_UNKNOWN");
  return result;
}

}  // namespace warpmark::index
