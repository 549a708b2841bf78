#include "web/pages/figures.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "index/display.hpp"
#include "run/manifest/instant.hpp"
#include "web/charts/charts.hpp"
#include "web/pages/templates.hpp"

namespace warpmark::web {
namespace {

Format format_like(const Document& primary) {
  return [unit = text_at(primary, "unit")](double value) {
    return index::format_measurement(object_of({{"value", value}, {"unit", unit}}));
  };
}

Point run_point(double x, const Document& run, const std::string& label, const Format& format) {
  const double value = required_number(run, "value");
  return {x, value, label + ": " + format(value), "/runs/" + url_encoded(text_at(run, "runId"))};
}

std::string gap_text(double times_best) {
  if (times_best == 1) return "fastest";
  return times_best < 1.1 ? fmt::format("{:.1f}% slower", (times_best - 1) * 100)
                          : fmt::format("{:.2f}× slower", times_best);
}

}  // namespace

std::string sweep_figure(const Document& sweep, const Document& primary) {
  const Format format = format_like(primary);
  const std::string& axis = text_at(sweep, "axis");
  std::vector<Series> all;
  for (const Document& line : items_of(field(sweep, "series"))) {
    Series& series = all.emplace_back(Series{text_at(line, "implementation.name")});
    for (const Document& point : items_of(field(line, "points"))) {
      const double x = required_number(point, "x");
      series.points.push_back(
          run_point(x, point, fmt::format("{}, {} = {}", series.name, axis, x), format));
    }
  }
  return sweep_chart(all, axis, text_at(primary, "metric"), format);
}

std::string history_figure(const Document& history, const Document& primary) {
  const Format format = format_like(primary);
  std::vector<Point> records;
  for (const Document& record : items_of(history)) {
    records.push_back(run_point(static_cast<double>(parse_instant(text_at(record, "at"))), record,
                                text_at(record, "implementation.name"), format));
  }
  return history_chart(records, text_at(primary, "metric"), format);
}

std::string samples_figure(const Document& samples_ns) {
  std::vector<double> samples;
  for (const Document& sample : items_of(samples_ns)) samples.push_back(sample.get<double>());
  return samples_chart(std::move(samples));
}

std::string roofline_figure(const Document& headroom) {
  const auto at = [&](const char* name) { return number_at(headroom, name).value_or(0); };
  return roofline_chart(
      {at("peakGbPerS"), at("peakTflops"), at("bytes"), at("flops"), at("bestNs")});
}

void add_relative_speeds(Document& rows) {
  double best = INFINITY;
  for (const Document& row : rows) best = std::min(best, required_number(row, "primary.value"));
  if (best <= 0) return;
  for (Document& row : rows) {
    const double ratio = required_number(row, "primary.value") / best;
    put(row, {{"gap", gap_text(ratio)}, {"barPercent", static_cast<int>(std::ceil(100 / ratio))}});
  }
}

}  // namespace warpmark::web
