#include "bench/roofline.hpp"

#include <fmt/format.h>

#include <algorithm>

namespace warpmark {
namespace {

constexpr double kLaunchUs = 1.5;  // a one-row copy on an H100

struct MeasuredCard {
  std::string_view name;
  Rates rates;
};

// Reading 1 GiB, and the fastest 8192-cubed products in bf16 and FP8.
constexpr std::array kMeasuredCards{
    MeasuredCard{"NVIDIA H100 80GB HBM3", {3.19e12, {67e12, 798e12, 1500e12}}},
    MeasuredCard{"NVIDIA H200", {4.3e12, {67e12, 790e12, 1500e12}}},
};

// Dense FLOPs an SM does in a clock.
std::array<double, 3> flops_per_clock(int compute_capability) {
  if (compute_capability == 80) return {128, 2048, 2048};
  if (compute_capability == 90) return {256, 4096, 8192};
  return {};
}

double math_us(const Problem& problem, const Rates& rates) {
  const double rate = rates.flops_per_second.at(static_cast<size_t>(problem.unit));
  return rate > 0 ? problem.flops / rate * 1e6 : 0;
}

}  // namespace

Ceilings ceilings_of(const std::string& name, const Card& card, double memory_bytes_per_second,
                     double highest_clock_hz) {
  Rates peak{memory_bytes_per_second, flops_per_clock(card.compute_capability)};
  for (double& rate : peak.flops_per_second) rate *= card.sm_count * highest_clock_hz;
  const auto* measured = std::ranges::find(kMeasuredCards, name, &MeasuredCard::name);
  return {measured == kMeasuredCards.end() ? peak : measured->rates, peak,
          static_cast<double>(card.l2_bytes)};
}

double floor_us(const Problem& problem, const Ceilings& ceilings) {
  return kLaunchUs + std::max(problem.bytes / ceilings.attainable.bytes_per_second * 1e6,
                              math_us(problem, ceilings.attainable));
}

std::optional<std::string> impossible_rate(const Problem& problem, const Ceilings& ceilings,
                                           double time_us) {
  // Up to a cache's worth of bytes need not touch memory while the clock runs.
  const double least_us =
      std::max((problem.bytes - ceilings.l2_bytes) / ceilings.peak.bytes_per_second * 1e6,
               math_us(problem, ceilings.peak));
  if (time_us >= least_us) return std::nullopt;
  return fmt::format("faster than the card's peak, which needs {:.2f} µs for this work", least_us);
}

}  // namespace warpmark
