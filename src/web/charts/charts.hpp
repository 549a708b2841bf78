// The four charts, each as HTML that needs only assets/charts.css. They know nothing of the server.
// With nothing to draw, each gives "".
#pragma once

#include "web/charts/plot.hpp"

namespace warpmark::web {

struct Series {
  std::string name;
  std::vector<Point> points;  // By rising x.
};

// Latency, or another measure, along one axis of a workload. Up to 8 series.
std::string sweep_chart(std::span<const Series> series, const std::string& axis,
                        const std::string& measure, const Format& format);

// Each point is a new record: x in milliseconds since 1970, oldest first.
std::string history_chart(std::span<const Point> records, const std::string& measure,
                          const Format& format);

std::string samples_chart(std::vector<double> samples_ns);

struct Roofline {
  double peak_gb_per_s = 0;
  double peak_tflops = 0;
  double bytes = 0;
  double flops = 0;
  double time_ns = 0;
};
std::string roofline_chart(const Roofline& roofline);

}  // namespace warpmark::web
