#include "bench/statistics.hpp"

#include <algorithm>
#include <boost/math/distributions/binomial.hpp>
#include <cmath>
#include <numeric>

namespace warpmark {

double median(std::vector<double> values) {
  std::ranges::sort(values);
  return (values[(values.size() - 1) / 2] + values[values.size() / 2]) / 2;
}

double mean(std::span<const double> values) {
  return std::accumulate(values.begin(), values.end(), 0.0) / static_cast<double>(values.size());
}

double deviation(std::span<const double> values) {
  const double centre = mean(values);
  double squares = 0;
  for (const double value : values) squares += (value - centre) * (value - centre);
  return std::sqrt(squares / static_cast<double>(values.size()));
}

double geometric_mean(std::span<const double> values) {
  double logarithms = 0;
  for (const double value : values) logarithms += std::log(value);
  return std::exp(logarithms / static_cast<double>(values.size()));
}

Interval median_interval(std::vector<double> values) {
  std::ranges::sort(values);
  // The number of samples under the true median is binomial. Boost rounds this quantile down.
  const boost::math::binomial below(static_cast<double>(values.size()), 0.5);
  const auto dropped = static_cast<size_t>(quantile(below, 0.025));
  return {values[dropped], values[values.size() - 1 - dropped]};
}

double normal_deviate(double chance) {
  return std::sqrt(2) * boost::math::erfc_inv(chance);
}

}  // namespace warpmark
