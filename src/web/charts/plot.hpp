// Axes and marks, as inline SVG. Positions are percentages, so that a plot fills any width while
// its text keeps one size. assets/charts.css gives the colours.
#pragma once

#include <functional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace warpmark::web {

using Format = std::function<std::string(double)>;

struct Point {
  double x = 0;
  double y = 0;
  std::string label = {};  // Shown on hovering.
  std::string link = {};
};

class Scale {
 public:
  // From `low` to `high` exactly, with round ticks between.
  static Scale linear(double low, double high);
  // Round ends that take in the values: logarithmic if they are far apart, otherwise linear.
  // `base` is 10, or 2 for sizes.
  static Scale around(std::span<const double> values, int base = 10);
  static Scale from_zero(double high);
  // From `low` to `high`, with ticks at the ends and in the middle.
  static Scale between(double low, double high);

  [[nodiscard]] double percent(double value) const;

  double low = 0;
  double high = 1;
  bool is_logarithmic = false;
  std::vector<double> ticks;
};

struct PlotAxis {
  Scale scale;
  std::string title;
  Format format;
};

// `style` is a class of charts.css.
class Plot {
 public:
  Plot(PlotAxis x, PlotAxis y);

  void line(std::span<const Point> points, std::string_view style);
  void dot(const Point& point, std::string_view style);
  // From the bottom up to `y`.
  void bar(double left, double right, double y, std::string_view style, std::string_view label);
  void note(const Point& point);
  void add_to_legend(std::string_view name, std::string_view style);

  // `summary` is what a screen reader says in place of the picture.
  [[nodiscard]] std::string html(std::string_view summary) const;

 private:
  [[nodiscard]] double left_of(double x) const { return x_.scale.percent(x); }
  [[nodiscard]] double top_of(double y) const { return 100 - y_.scale.percent(y); }

  PlotAxis x_;
  PlotAxis y_;
  std::string marks_;
  std::string legend_;
};

}  // namespace warpmark::web
