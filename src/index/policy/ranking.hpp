// Ranks and record history inside one cohort. Lower values are better.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace warpmark::index {

inline constexpr std::string_view kRankingPolicy = "ranking-v1";
inline constexpr int kStaleAfterDays = 180;

// Stored as runs.trust.
enum Evidence : std::uint8_t { kReported, kReproducible, kVerified, kReplicated };
std::optional<Evidence> evidence_named(std::string_view name);
const char* name_of(Evidence evidence);

// A source's own figures tie only when equal. Under kStrictExact, overlapping intervals tie too.
enum class Profile : std::uint8_t { kStrictExact, kSourceNative };

struct Contender {
  std::int64_t key = 0;
  std::string id;
  double value = 0;
  std::optional<double> low;
  std::optional<double> high;
  Evidence evidence = kReported;
  std::string observed_at;
};

struct Standing {
  const Contender* contender;
  int rank;
  bool tied_with_previous;
};

// In display order, with dense ranks. Every run of a rank ties with every other.
std::vector<Standing> rank_cohort(std::span<const Contender> contenders, Profile profile);

// The runs that were strictly better than all before them, oldest first.
std::vector<const Contender*> record_history(std::span<const Contender> contenders);

}  // namespace warpmark::index
