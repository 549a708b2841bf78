#include "index/view/line_diff.hpp"

#include <algorithm>
#include <vector>

#include "run/manifest/document.hpp"
#include "run/manifest/names.hpp"

namespace warpmark::index {
namespace {

using Lines = std::vector<std::string_view>;

struct Edit {
  std::string_view kind;
  std::string_view text;
};

Lines lines_of(std::string_view text) {
  Lines lines = split_at(text, '\n');
  for (std::string_view& line : lines) line.remove_suffix(line.ends_with('\r') ? 1 : 0);
  return lines;
}

// Myers's greedy algorithm, stopped once there are more changes than can be shown; the script then
// covers the start of both files. reach[d][i] is how many lines of `before` can be consumed by d
// edits of which i are deletions, or -1.
std::vector<Edit> edit_script(const Lines& before, const Lines& after) {
  const auto old_size = std::ssize(before);
  const auto new_size = std::ssize(after);
  std::vector<std::vector<std::ptrdiff_t>> reach;
  const auto by_deletion = [&](std::ptrdiff_t d, std::ptrdiff_t i) -> std::ptrdiff_t {
    return i > 0 && reach[d - 1][i - 1] >= 0 && reach[d - 1][i - 1] < old_size
               ? reach[d - 1][i - 1] + 1
               : -1;
  };
  const auto by_addition = [&](std::ptrdiff_t d, std::ptrdiff_t i) -> std::ptrdiff_t {
    return i < d && reach[d - 1][i] + d - 2 * i <= new_size ? reach[d - 1][i] : -1;
  };
  std::ptrdiff_t d = 0;
  std::ptrdiff_t best = 0;
  for (;; ++d) {
    reach.emplace_back(d + 1);
    std::ptrdiff_t furthest = -1;
    for (std::ptrdiff_t i = 0; i <= d; ++i) {
      std::ptrdiff_t x = d == 0 ? 0 : std::max(by_deletion(d, i), by_addition(d, i));
      std::ptrdiff_t y = x + d - 2 * i;
      for (; x >= 0 && x < old_size && y < new_size && before[x] == after[y]; ++y) ++x;
      reach[d][i] = x;
      if (x >= 0 && x + y > furthest) std::tie(furthest, best) = std::pair(x + y, i);
    }
    if (furthest == old_size + new_size || d > static_cast<std::ptrdiff_t>(kMaxDiffLines)) break;
  }

  std::vector<Edit> edits;
  for (std::ptrdiff_t i = best; d >= 0; --d) {
    const std::ptrdiff_t start = d == 0 ? 0 : std::max(by_deletion(d, i), by_addition(d, i));
    for (std::ptrdiff_t x = reach[d][i]; x > start; --x) edits.push_back({"ctx", before[x - 1]});
    if (d == 0) break;
    if (start == by_addition(d, i)) {
      edits.push_back({"add", after[start + d - 2 * i - 1]});
    } else {
      edits.push_back({"del", before[start - 1]});
      --i;
    }
  }
  std::reverse(edits.begin(), edits.end());
  return edits;
}

}  // namespace

Document line_diff(std::string_view before, std::string_view after) {
  constexpr std::ptrdiff_t kContext = 3;
  const std::vector<Edit> edits = edit_script(lines_of(before), lines_of(after));
  Document lines = array_of({});
  bool skipped = false;
  for (auto edit = edits.begin(); edit != edits.end(); ++edit) {
    const bool near_change = std::any_of(edit - std::min(kContext, edit - edits.begin()),
                                         edit + std::min(kContext + 1, edits.end() - edit),
                                         [](const Edit& other) { return other.kind != "ctx"; });
    if (near_change) {
      if (skipped && !lines.empty()) append(lines, object_of({{"kind", "ctx"}, {"text", "⋯"}}));
      if (lines.size() >= kMaxDiffLines) {
        lines.erase(lines.begin() + kMaxDiffLines, lines.end());
        return object_of({{"lines", std::move(lines)}, {"truncated", true}});
      }
      append(lines, object_of({{"kind", edit->kind}, {"text", edit->text}}));
    }
    skipped = !near_change;
  }
  return object_of({{"lines", std::move(lines)}, {"truncated", false}});
}

}  // namespace warpmark::index
