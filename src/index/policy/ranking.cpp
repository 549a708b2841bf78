#include "index/policy/ranking.hpp"

#include <algorithm>
#include <array>
#include <limits>
#include <tuple>

namespace warpmark::index {
namespace {

constexpr std::array kEvidenceNames = {"reported", "reproducible", "verified", "replicated"};
constexpr double kInfinity = std::numeric_limits<double>::infinity();

// Enough about some runs' intervals to tell whether each overlaps each of some others.
struct Intervals {
  double highest_low = -kInfinity;
  double lowest_high = kInfinity;

  void include(const Intervals& other) {
    highest_low = std::max(highest_low, other.highest_low);
    lowest_high = std::min(lowest_high, other.lowest_high);
  }
  // A run with no interval overlaps nothing.
  void include(const Contender& run) {
    include(Intervals{run.low.value_or(kInfinity), run.high.value_or(-kInfinity)});
  }
  [[nodiscard]] bool all_overlap(const Intervals& other) const {
    return highest_low <= other.lowest_high && other.highest_low <= lowest_high;
  }
};

}  // namespace

std::optional<Evidence> evidence_named(std::string_view name) {
  const auto* found = std::find(kEvidenceNames.begin(), kEvidenceNames.end(), name);
  if (found == kEvidenceNames.end()) return std::nullopt;
  return static_cast<Evidence>(found - kEvidenceNames.begin());
}

const char* name_of(Evidence evidence) {
  return kEvidenceNames.at(evidence);
}

std::vector<Standing> rank_cohort(std::span<const Contender> contenders, Profile profile) {
  std::vector<Standing> standings;
  for (const Contender& run : contenders) standings.push_back({&run, 0, false});
  std::sort(standings.begin(), standings.end(), [](const Standing& a, const Standing& b) {
    return a.contender->value < b.contender->value;
  });

  // Runs of one value join a rank together or not at all, so that equal values always tie.
  int rank = 0;
  Intervals group;
  for (auto first = standings.begin(); first != standings.end();) {
    Intervals equals;
    auto last = first;
    for (; last != standings.end() && last->contender->value == first->contender->value; ++last) {
      equals.include(*last->contender);
    }
    if (rank == 0 || profile == Profile::kSourceNative || !group.all_overlap(equals)) {
      ++rank;
      group = {};
    }
    group.include(equals);
    for (; first != last; ++first) first->rank = rank;
  }

  std::sort(standings.begin(), standings.end(), [](const Standing& a, const Standing& b) {
    const Contender& x = *a.contender;
    const Contender& y = *b.contender;
    return std::tie(a.rank, y.evidence, y.observed_at, x.id) <
           std::tie(b.rank, x.evidence, x.observed_at, y.id);
  });
  for (std::size_t i = 1; i < standings.size(); ++i) {
    standings[i].tied_with_previous = standings[i].rank == standings[i - 1].rank;
  }
  return standings;
}

std::vector<const Contender*> record_history(std::span<const Contender> contenders) {
  std::vector<const Contender*> by_time;
  for (const Contender& run : contenders) by_time.push_back(&run);
  std::sort(by_time.begin(), by_time.end(), [](const Contender* a, const Contender* b) {
    return std::tie(a->observed_at, a->id) < std::tie(b->observed_at, b->id);
  });
  std::vector<const Contender*> records;
  for (const Contender* run : by_time) {
    if (records.empty() || run->value < records.back()->value) records.push_back(run);
  }
  return records;
}

}  // namespace warpmark::index
