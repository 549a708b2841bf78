#include "web/charts/plot.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "web/markup.hpp"

namespace warpmark::web {
namespace {

// As many as have room on a phone.
constexpr int kMaxIntervals = 5;

// 1, 2 or 5 times a power of ten.
double round_step(double span) {
  const double least = span / kMaxIntervals;
  const double power = std::pow(10, std::floor(std::log10(least)));
  for (const double factor : {1, 2, 5}) {
    if (factor * power >= least) return factor * power;
  }
  return 10 * power;
}

Scale stepped(double low, double high, double step) {
  Scale scale{low, high};
  for (int i = 0; i <= kMaxIntervals + 2; ++i) {
    const double tick = (std::ceil(low / step - 1e-6) + i) * step;
    if (tick <= high + step * 1e-6) scale.ticks.push_back(tick);
  }
  return scale;
}

Scale logarithmic(double low, double high, int base) {
  const double first = std::floor(std::log2(low) / std::log2(base) + 1e-9);
  const double last = std::ceil(std::log2(high) / std::log2(base) - 1e-9);
  Scale scale{std::pow(base, first), std::pow(base, last), true};
  if (base == 10 && high / low < 50) {
    for (int power = 0; power <= last - first; ++power) {
      for (const double factor : {1, 2, 5}) {
        const double tick = factor * std::pow(10, first + power);
        if (tick <= low) scale.ticks.clear();
        if (scale.ticks.empty() || scale.ticks.back() < high) scale.ticks.push_back(tick);
      }
    }
    scale.low = scale.ticks.front();
    scale.high = scale.ticks.back();
    return scale;
  }
  const int stride = static_cast<int>(std::ceil((last - first) / kMaxIntervals));
  for (int power = 0; power <= last - first; power += stride) {
    scale.ticks.push_back(std::pow(base, first + power));
  }
  return scale;
}

std::string titled(const PlotAxis& axis) {
  return escaped(axis.title) + (axis.scale.is_logarithmic ? " (log scale)" : "");
}

}  // namespace

Scale Scale::linear(double low, double high) {
  return stepped(low, high, round_step(high - low));
}

Scale Scale::from_zero(double high) {
  const double step = std::max(1.0, round_step(high));
  return stepped(0, std::ceil(high / step) * step, step);
}

Scale Scale::between(double low, double high) {
  return {low, high, false, {low, (low + high) / 2, high}};
}

Scale Scale::around(std::span<const double> values, int base) {
  const auto [low, high] = std::ranges::minmax(values);
  if (low > 0 && high / low >= 4 && high < 1e300) return logarithmic(low, high, base);
  if (base == 2) return {low, high, false, {low, high}};
  // A difference of a few parts in a thousand should not fill the plot.
  const double step = round_step(std::max({high - low, std::abs(high) / 10, 1e-12}));
  return stepped(std::floor(low / step) * step, (std::floor(high / step) + 1) * step, step);
}

double Scale::percent(double value) const {
  const double share =
      is_logarithmic ? std::log(value / low) / std::log(high / low) : (value - low) / (high - low);
  return std::isfinite(share) ? std::clamp(share, 0.0, 1.0) * 100 : 50;
}

Plot::Plot(PlotAxis x, PlotAxis y) : x_(std::move(x)), y_(std::move(y)) {
  for (const double tick : y_.scale.ticks) {
    marks_ += fmt::format(R"(<line class="grid" x2="100%" y1="{0:.2f}%" y2="{0:.2f}%"/>)"
                          R"(<text class="y" x="-8" y="{0:.2f}%">{1}</text>)",
                          top_of(tick), escaped(y_.format(tick)));
  }
  for (const double tick : x_.scale.ticks) {
    marks_ += fmt::format(R"(<line class="grid" y2="100%" x1="{0:.2f}%" x2="{0:.2f}%"/>)"
                          R"(<text class="x" x="{0:.2f}%" y="100%" dy="18">{1}</text>)",
                          left_of(tick), escaped(x_.format(tick)));
  }
}

void Plot::line(std::span<const Point> points, std::string_view style) {
  // A polyline takes no percentages, so it gets a square of its own to stretch.
  marks_ += fmt::format(R"(<svg viewBox="0 0 100 100" preserveAspectRatio="none">)"
                        R"(<polyline class="{}" points=")",
                        style);
  for (const Point& point : points) {
    marks_ += fmt::format("{:.2f},{:.2f} ", left_of(point.x), top_of(point.y));
  }
  marks_ += R"("/></svg>)";
}

void Plot::dot(const Point& point, std::string_view style) {
  const std::string circle = fmt::format(
      R"(<circle class="{}" cx="{:.2f}%" cy="{:.2f}%" r="4"><title>{}</title></circle>)", style,
      left_of(point.x), top_of(point.y), escaped(point.label));
  marks_ += point.link.empty()
                ? circle
                : fmt::format(R"(<a href="{}" tabindex="-1">{}</a>)", escaped(point.link), circle);
}

void Plot::bar(double left, double right, double y, std::string_view style,
               std::string_view label) {
  marks_ +=
      fmt::format(R"(<rect class="{}" x="{:.2f}%" width="{:.2f}%" y="{:.2f}%" height="{:.2f}%">)"
                  "<title>{}</title></rect>",
                  style, left_of(left), left_of(right) - left_of(left), top_of(y), 100 - top_of(y),
                  escaped(label));
}

void Plot::note(const Point& point) {
  const bool leftwards = left_of(point.x) > 50;
  marks_ +=
      fmt::format(R"(<text class="note {}" x="{:.2f}%" y="{:.2f}%" dx="{}" dy="18">{}</text>)",
                  leftwards ? "end" : "start", left_of(point.x), top_of(point.y),
                  leftwards ? -6 : 6, escaped(point.label));
}

void Plot::add_to_legend(std::string_view name, std::string_view style) {
  legend_ += fmt::format(R"(<li class="{}">{}</li>)", style, escaped(name));
}

std::string Plot::html(std::string_view summary) const {
  return fmt::format(
      R"(<div class="chart"><p class="y-title">{}</p><svg role="img" aria-label="{}">{}</svg>)"
      R"(<p class="x-title">{}</p>{}</div>)",
      titled(y_), escaped(summary), marks_, titled(x_),
      legend_.empty() ? "" : R"(<ul class="legend">)" + legend_ + "</ul>");
}

}  // namespace warpmark::web
