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

// Myers's greedy algorithm. It stops once there are more changes than can be shown, and the script
// then covers the start of both files.
class EditSearch {
 public:
  EditSearch(Lines before, Lines after) : before_(std::move(before)), after_(std::move(after)) {
    while (!allow_one_more_edit() && reach_.size() <= kMaxDiffLines + 1) {
    }
  }

  [[nodiscard]] std::vector<Edit> script() const {
    std::vector<Edit> edits;
    for (Count d = std::ssize(reach_) - 1, i = best_deletions_; d >= 0; --d) {
      const Count start = start_of(d, i);
      for (Count x = reach_[d][i]; x > start; --x) edits.push_back({"ctx", before_[x - 1]});
      if (d == 0) break;
      if (start == by_addition(d, i)) {
        edits.push_back({"add", after_[start + d - 2 * i - 1]});
      } else {
        edits.push_back({"del", before_[start - 1]});
        --i;
      }
    }
    std::reverse(edits.begin(), edits.end());
    return edits;
  }

 private:
  using Count = std::ptrdiff_t;

  [[nodiscard]] Count by_deletion(Count d, Count i) const {
    const Count from = i > 0 ? reach_[d - 1][i - 1] : -1;
    return from >= 0 && from < std::ssize(before_) ? from + 1 : -1;
  }
  [[nodiscard]] Count by_addition(Count d, Count i) const {
    return i < d && reach_[d - 1][i] + d - 2 * i <= std::ssize(after_) ? reach_[d - 1][i] : -1;
  }
  [[nodiscard]] Count start_of(Count d, Count i) const {
    return d == 0 ? 0 : std::max(by_deletion(d, i), by_addition(d, i));
  }

  // Returns whether that reaches the end of both files.
  bool allow_one_more_edit() {
    const Count d = std::ssize(reach_);
    reach_.emplace_back(d + 1);
    Count furthest = -1;
    for (Count i = 0; i <= d; ++i) {
      Count x = start_of(d, i);
      Count y = x + d - 2 * i;
      for (; x >= 0 && x < std::ssize(before_) && y < std::ssize(after_) && before_[x] == after_[y];
           ++y)
        ++x;
      reach_[d][i] = x;
      if (x >= 0 && x + y > furthest) std::tie(furthest, best_deletions_) = std::pair(x + y, i);
    }
    return furthest == std::ssize(before_) + std::ssize(after_);
  }

  Lines before_;
  Lines after_;
  // [d][i] is how many lines of `before_` d edits can cover when i of them are deletions, or -1.
  std::vector<std::vector<Count>> reach_;
  Count best_deletions_ = 0;
};

}  // namespace

Document line_diff(std::string_view before, std::string_view after) {
  constexpr std::ptrdiff_t kContext = 3;
  const std::vector<Edit> edits = EditSearch(lines_of(before), lines_of(after)).script();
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
