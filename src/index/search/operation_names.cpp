#include "index/search/operation_names.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <unordered_map>

#include "run/manifest/names.hpp"

namespace warpmark::index {
namespace {

using Scores = std::unordered_map<std::int64_t, double>;

constexpr double kTextScore = 50;
constexpr double kSimilarityScore = 10;
constexpr double kLowestScore = 8;
constexpr std::size_t kMaxWords = 12;

// Raises to `weight` each operation whose `column` contains `text`, which has no quotes in it.
void credit(Database& database, Scores& weights, const char* column, const std::string& text,
            double weight) {
  Cursor hit = database.query("SELECT rowid FROM operation_text WHERE operation_text MATCH ?",
                              {fmt::format("{}: \"{}\"", column, text)});
  while (hit.next()) weights[hit.integer(0)] = std::max(weights[hit.integer(0)], weight);
}

// For a word that is nowhere: the share of its trigrams in each name, where that is 40% or more.
Scores misspelling_weights(Database& database, const std::string& word) {
  const std::string padded = " " + word.substr(0, 24) + " ";
  Scores shares;
  for (std::size_t i = 0; i + 3 <= padded.size(); ++i) {
    Scores hits;
    credit(database, hits, "names", padded.substr(i, 3),
           1.0 / static_cast<double>(padded.size() - 2));
    for (const auto& [key, share] : hits) shares[key] += share;
  }
  std::erase_if(shares, [](const auto& entry) { return entry.second < 0.4; });
  return shares;
}

// From 1 for a whole word of an operation's name down to a mention in its summary.
Scores word_weights(Database& database, const std::string& word) {
  Scores weights;
  credit(database, weights, "names", " " + word + " ", 1);
  if (word == "matmul" || word == "gemm" || word == "mm") {
    for (const char* synonym : {" matmul ", " gemm ", " mm "})
      credit(database, weights, "names", synonym, 0.95);
  }
  if (word.size() < 3) return weights;
  credit(database, weights, "names", word, 0.8);
  credit(database, weights, "tags", " " + word, 0.6);
  credit(database, weights, "summary", " " + word, 0.3);
  return weights.empty() ? misspelling_weights(database, word) : weights;
}

Scores score_words(Database& database, const Query& query) {
  Scores scores;
  const std::size_t count = std::min(query.words.size(), kMaxWords);
  for (std::size_t i = 0; i < count; ++i) {
    for (const auto& [key, weight] : word_weights(database, query.words[i])) {
      scores[key] += weight * (kTextScore / static_cast<double>(count) + kSimilarityScore);
    }
  }
  // "nvfp4 attention" parses as a dtype and a word, but both may be in a name.
  for (const std::string& dtype : query.dtypes) {
    Scores named;
    credit(database, named, "names", spaced_words(dtype), 1);
    for (const auto& [key, weight] : named) {
      if (count == 0 || scores.contains(key)) scores[key] += kSimilarityScore;
    }
  }
  Cursor exact = database.query(
      "SELECT operation, max(CASE kind WHEN 'slug' THEN 400 WHEN 'alias' THEN 300 ELSE 200 END)"
      " FROM operation_names WHERE folded = ? AND kind != 'tag' GROUP BY operation",
      {joined(query.words, "")});
  while (exact.next()) scores[exact.integer(0)] += static_cast<double>(exact.integer(1));
  return scores;
}

// Keeps the operations with a name of this kind in the range, or starts from them.
void narrow(Database& database, std::optional<Scores>& scores, const char* kind,
            const std::string& first, const std::string& last, double bonus) {
  Scores kept;
  Cursor named = database.query(
      "SELECT operation FROM operation_names WHERE folded BETWEEN ? AND ? AND kind = ?",
      {first, last, kind});
  while (named.next()) {
    const std::int64_t key = named.integer(0);
    if (!scores || scores->contains(key)) kept[key] = (scores ? scores->at(key) : 0) + bonus;
  }
  scores = std::move(kept);
}

}  // namespace

bool add_operation_name(Database& database, std::int64_t operation, const char* kind,
                        const std::string& name) {
  if (name.size() > 800) throw InputError("an operation's alias or tag is too long");
  return !folded(name).empty() &&
         database.execute("INSERT OR IGNORE INTO operation_names VALUES (?, ?, ?, ?)",
                          {folded(name), kind, operation, name}) > 0;
}

bool add_operation_names(Database& database, std::int64_t operation, const Manifest& manifest,
                         const std::string& slug, const formats::Listing& listing) {
  const std::string own =
      database.texts("SELECT slug FROM operations WHERE key = ?", {operation}).at(0);
  bool added = add_operation_name(database, operation, "slug", own);
  added |= add_operation_name(database, operation, "family", text_at(manifest.spec(), "family"));
  if (slug != own) added |= add_operation_name(database, operation, "alias", slug);
  for (const std::string& alias : listing.aliases)
    added |= add_operation_name(database, operation, "alias", alias);
  for (const std::string& tag : listing.tags)
    added |= add_operation_name(database, operation, "tag", tag);
  return added;
}

void index_operation_text(Database& database, std::int64_t operation) {
  const Document row =
      database.first("SELECT name, summary FROM operations WHERE key = ?", {operation});
  // Names go in twice, so that "rms norm" and "rmsnorm" each find the other.
  std::string names = spaced_words(text_at(row, "name"));
  std::string tags;
  Cursor known =
      database.query("SELECT kind, name FROM operation_names WHERE operation = ?", {operation});
  while (known.next()) {
    const bool is_name = known.text(0) == "slug" || known.text(0) == "alias";
    (is_name ? names : tags) += spaced_words(known.text(1)) + folded(known.text(1)) + " ";
  }
  database.execute(
      "INSERT OR REPLACE INTO operation_text (rowid, names, tags, summary) VALUES (?, ?, ?, ?)",
      {operation, names, tags, spaced_words(text_at(row, "summary"))});
}

std::vector<OperationMatch> match_operations(Database& database, const Query& query) {
  std::optional<Scores> scores;
  if (!query.words.empty() || (query.family.empty() && query.model.empty()))
    scores = score_words(database, query);
  if (!query.family.empty())
    narrow(database, scores, "family", folded(query.family), folded(query.family), 200);
  if (const std::string tag = "model" + folded(query.model); !query.model.empty()) {
    narrow(database, scores, "tag", tag, tag + "~", 250);
  }
  std::vector<OperationMatch> matches;
  for (const auto& [key, score] : scores.value_or(Scores{})) {
    if (score >= kLowestScore) matches.push_back({key, score});
  }
  std::sort(matches.begin(), matches.end(), [](const auto& a, const auto& b) {
    return a.score != b.score ? a.score > b.score : a.key < b.key;
  });
  return matches;
}

}  // namespace warpmark::index
