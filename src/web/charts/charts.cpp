#include "web/charts/charts.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "index/display.hpp"
#include "run/manifest/instant.hpp"

namespace warpmark::web {
namespace {

std::string plain_number(double value) {
  return value >= 100 ? fmt::format("{:.0f}", value) : fmt::format("{:.3g}", value);
}

std::vector<double> coordinates(std::span<const Point> points, double Point::* member) {
  std::vector<double> values;
  for (const Point& point : points) values.push_back(point.*member);
  return values;
}

// The timer's step: the least gap between sorted samples.
double resolution_of(const std::vector<double>& sorted) {
  double least = 0;
  for (std::size_t i = 1; i < sorted.size(); ++i) {
    const double gap = sorted[i] - sorted[i - 1];
    if (gap > 0 && (least == 0 || gap < least)) least = gap;
  }
  return std::max(least, 1.0);
}

}  // namespace

std::string sweep_chart(std::span<const Series> series, const std::string& axis,
                        const std::string& measure, const Format& format) {
  std::vector<Point> all;
  for (const Series& one : series) all.insert(all.end(), one.points.begin(), one.points.end());
  if (all.size() <= series.size()) return "";
  Plot plot({Scale::around(coordinates(all, &Point::x), 2), axis, plain_number},
            {Scale::around(coordinates(all, &Point::y)), measure, format});
  const auto style = [](std::size_t number) { return fmt::format("series-{}", number % 8); };
  // Backwards, so that the leader is drawn on top.
  for (std::size_t i = series.size(); i-- > 0;) {
    plot.line(series[i].points, style(i));
    for (const Point& point : series[i].points) plot.dot(point, style(i));
  }
  for (std::size_t i = 0; i < series.size(); ++i) plot.add_to_legend(series[i].name, style(i));
  return plot.html(
      fmt::format("{} along {}, for {} implementations", measure, axis, series.size()));
}

std::string history_chart(std::span<const Point> records, const std::string& measure,
                          const Format& format) {
  // The backends of one case are measured together, which is no history.
  if (records.empty() || records.front().x == records.back().x) return "";
  const bool is_brief = records.back().x - records.front().x < 2 * kMillisecondsPerDay;
  const auto day = [](double time) {
    return format_instant(static_cast<std::int64_t>(time)).substr(0, 10);
  };
  const auto clock = [](double time) {
    return format_instant(static_cast<std::int64_t>(time)).substr(11, 8);
  };
  Plot plot({Scale::between(records.front().x, records.back().x),
             is_brief ? "observed, from " + day(records.front().x) + " (UTC)" : "observed",
             is_brief ? Format(clock) : Format(day)},
            {Scale::around(coordinates(records, &Point::y)), measure, format});
  std::vector<Point> steps;
  for (const Point& record : records) {
    if (!steps.empty()) steps.push_back({record.x, steps.back().y});
    steps.push_back({record.x, record.y});
  }
  plot.line(steps, "series-0");
  for (const Point& record : records) plot.dot(record, "series-0");
  return plot.html(fmt::format("{} records, from {} down to {}", records.size(),
                               format(records.front().y), format(records.back().y)));
}

std::string samples_chart(std::vector<double> samples_ns) {
  const std::size_t count = samples_ns.size();
  if (count < 2) return "";
  std::sort(samples_ns.begin(), samples_ns.end());
  const double median = (samples_ns[(count - 1) / 2] + samples_ns[count / 2]) / 2;
  const double low = samples_ns.front();
  // A few stragglers would squeeze all the rest into one bar.
  const double high = samples_ns[count - 1 - count / 50];
  // Wide enough that the ticks differ in the three digits that are shown.
  const double span =
      std::max(high - low, 5 * std::pow(10, std::floor(std::log10(std::max(median, 100.0))) - 2));
  const double most_bins = std::clamp(3 * std::sqrt(static_cast<double>(count)), 12.0, 40.0);
  // Bins are whole steps of the timer, or some would be empty for no reason.
  const double step = resolution_of(samples_ns);
  const double width = step * std::ceil(span / most_bins / step);
  std::vector<int> bins(static_cast<std::size_t>((high - low) / width) + 1);
  std::size_t beyond = 0;
  for (const double sample : samples_ns) {
    const double bin = (sample - low) / width;
    if (bin < static_cast<double>(bins.size())) {
      ++bins[static_cast<std::size_t>(bin)];
    } else {
      ++beyond;
    }
  }

  const double start = low - step / 2;
  const double end = start + width * static_cast<double>(bins.size());
  const double margin = std::max(width, (span - (end - start)) / 2);
  const Scale heights = Scale::from_zero(*std::max_element(bins.begin(), bins.end()) * 1.15);
  Plot plot({Scale::linear(std::max(0.0, start - margin), end + margin),
             beyond == 0 ? "time"
                         : fmt::format("time; {} slower not drawn, up to {}", beyond,
                                       index::format_duration(samples_ns.back())),
             index::format_duration},
            {heights, "samples", plain_number});
  for (std::size_t i = 0; i < bins.size(); ++i) {
    const double left = start + width * static_cast<double>(i);
    if (bins[i] == 0) continue;
    plot.bar(left, left + width, bins[i], "series-0",
             fmt::format("{} near {}", bins[i], index::format_duration(left + width / 2)));
  }
  const std::string label = "median " + index::format_duration(median);
  plot.line(std::vector<Point>{{median, 0}, {median, heights.high}}, "marker");
  plot.note({median, heights.high, label});
  return plot.html(fmt::format("{} samples from {} to {}, {}", count, index::format_duration(low),
                               index::format_duration(samples_ns.back()), label));
}

std::string roofline_chart(const Roofline& roofline) {
  const double intensity = roofline.flops / roofline.bytes;
  const double tflops = roofline.flops / roofline.time_ns / 1e3;
  const double ridge = roofline.peak_tflops * 1e3 / roofline.peak_gb_per_s;
  if (!std::isnormal(intensity) || !std::isnormal(tflops) || !std::isnormal(ridge)) return "";
  const auto roof = [&](double x) {
    return Point{x, std::min(roofline.peak_tflops, x * roofline.peak_gb_per_s / 1e3)};
  };
  const Scale x = Scale::around(std::vector{intensity / 2, intensity * 2, ridge / 4, ridge * 4});
  Scale y = Scale::around(std::vector{roof(x.low).y, tflops / 2, tflops, roofline.peak_tflops});
  y.high = std::max(tflops, roofline.peak_tflops) * 2;
  std::erase_if(y.ticks, [&](double tick) { return tick > y.high; });
  Plot plot({x, "FLOPs per byte", plain_number}, {y, "TFLOP/s", plain_number});
  plot.line(std::vector{roof(x.low), roof(ridge), roof(x.high)}, "roof");
  const Point run{intensity, tflops,
                  fmt::format("{} TFLOP/s, {} GB/s", plain_number(tflops),
                              plain_number(roofline.bytes / roofline.time_ns))};
  plot.line(std::vector{run, roof(intensity)}, "marker");
  plot.dot(run, "series-0");
  plot.add_to_legend("Measured: " + run.label, "series-0");
  plot.add_to_legend(
      fmt::format("Data sheet: {} TFLOP/s, {} GB/s", plain_number(roofline.peak_tflops),
                  plain_number(roofline.peak_gb_per_s)),
      "roof");
  return plot.html(fmt::format("Roofline: {}, bound by {}", run.label,
                               intensity < ridge ? "memory" : "arithmetic"));
}

}  // namespace warpmark::web
