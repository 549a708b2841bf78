#include "formats/run_table.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <span>

#include "bench/statistics.hpp"
#include "ops/operator.hpp"

namespace warpmark {
namespace {

using Row = std::vector<std::string>;
using Cases = std::span<const CaseRuns>;

size_t display_width(std::string_view text) {
  return std::ranges::count_if(text, [](char byte) { return (byte & 0xC0) != 0x80; });
}

// Columns with no cell under the header are left out. All but `text_column` align right.
std::string lay_out(const std::vector<Row>& rows, size_t text_column) {
  std::vector<size_t> widths(rows.front().size());
  for (const Row& row : std::span(rows).subspan(1)) {
    for (size_t column = 0; column < row.size(); ++column) {
      if (row[column].empty()) continue;
      widths[column] = std::max(
          {widths[column], display_width(row[column]), display_width(rows.front()[column])});
    }
  }
  std::string text;
  for (const Row& row : rows) {
    for (size_t column = 0; column < row.size(); ++column) {
      if (widths[column] == 0) continue;
      const std::string padding(widths[column] - display_width(row[column]), ' ');
      text += "  " + (column == text_column ? row[column] + padding : padding + row[column]);
    }
    text.erase(text.find_last_not_of(' ') + 1);
    text += '\n';
  }
  return text;
}

std::string three_digits(double value) {
  if (value == 0) return "";
  return fmt::format("{:.{}f}", value, value >= 100 ? 0 : value >= 10 ? 1 : value >= 0.1 ? 2 : 4);
}

std::string microseconds(double value) {
  return fmt::format("{:.{}f}", value, value < 100 ? 2 : 1);
}

std::string axis_cell(const Run& run, std::string_view name) {
  constexpr size_t kLongest = 16;
  const std::string text = run.axes.has(name) ? axis_text(run.axes.at(name)) : "-";
  return text.size() <= kLongest ? text : fmt::format("{:.{}}...", text, kLongest - 3);
}

// Over the fastest other backend of the case.
std::optional<double> speed_up(const Run& run, const CaseRuns& rivals) {
  std::optional<double> lowest;
  for (const Run& rival : rivals) {
    if (&rival == &run || !rival.timing || !comparable(run, rival)) continue;
    lowest = std::min(lowest.value_or(INFINITY), rival.timing->median_us / run.timing->median_us);
  }
  return lowest;
}

// The figures that also get a geometric mean.
struct Figures {
  std::vector<double> times_us;
  std::vector<double> roofline_shares;
  std::vector<double> speed_ups;

  void add(const Run& run, const CaseRuns& rivals) {
    times_us.push_back(run.timing->median_us);
    if (run.floor_us) roofline_shares.push_back(*run.floor_us / run.timing->median_us);
    if (const std::optional<double> ratio = speed_up(run, rivals)) speed_ups.push_back(*ratio);
  }

  [[nodiscard]] Row cells(std::string interval, std::string bandwidth, std::string rate) const {
    const auto complete = [&](const auto& values) { return values.size() == times_us.size(); };
    return {microseconds(geometric_mean(times_us)),
            std::move(interval),
            std::move(bandwidth),
            std::move(rate),
            complete(roofline_shares)
                ? fmt::format("{:.0f}%", 100 * geometric_mean(roofline_shares))
                : "",
            complete(speed_ups) ? three_digits(geometric_mean(speed_ups)) + "x" : ""};
  }
};

Row result_cells(const Run& run, const CaseRuns& rivals) {
  if (!run.timing) return {run.backend, std::string(status_name(run.status))};
  const Timing& timing = *run.timing;
  Figures figures;
  figures.add(run, rivals);
  const double half_width = (timing.median_high_us - timing.median_low_us) / 2 / timing.median_us;
  Row row = figures.cells(
      timing.samples_us.size() < kFewestSamples ? "?" : fmt::format("{:.1f}%", 100 * half_width),
      three_digits(run.tb_per_second()), three_digits(run.tflops()));
  row.insert(row.begin(), {run.backend, "passed"});
  return row;
}

// A mean over some of the cases would flatter a backend that failed the hard ones.
std::vector<Row> mean_rows(Cases cases, size_t axis_columns) {
  std::vector<Row> rows;
  for (const Run& first : cases.front()) {
    Figures figures;
    for (const CaseRuns& runs : cases) {
      const auto run = std::ranges::find(runs, first.backend, &Run::backend);
      if (run != runs.end() && run->timing) figures.add(*run, runs);
    }
    if (cases.size() == 1 || figures.times_us.size() < cases.size()) continue;
    Row& row = rows.emplace_back(axis_columns);
    row.insert(row.end(), {first.backend, "geomean"});
    std::ranges::move(figures.cells("", "", ""), std::back_inserter(row));
  }
  return rows;
}

std::string conditions_line(const Run& run) {
  const Protocol& protocol = run.protocol;
  if (!run.environment.gpu) {
    return fmt::format("{}, {} threads, host timer", run.environment.device,
                       run.environment.processors);
  }
  const std::string cache = protocol.cache == "warm"   ? "warm L2"
                            : protocol.cache == "read" ? "L2 cleared by reading"
                                                       : "L2 cleared by writing";
  return fmt::format("{}, {} timer, {}, {}{}", run.environment.device, protocol.timer,
                     protocol.launch == "graph" ? "graph replay" : "eager launch", cache,
                     protocol.dependent_launch ? ", dependent launch" : "");
}

std::string table_of(Cases cases) {
  const Run& first = cases.front().front();
  std::string title = first.suite.empty() ? first.routine : first.suite + ": " + first.routine;
  Row header;
  for (const Axis& axis : find_operator(first.routine).axes) {
    const auto value_in = [&](const Run& run) {
      return run.axes.has(axis.name) ? std::optional(run.axes.at(axis.name)) : std::nullopt;
    };
    const std::optional<AxisValue> value = value_in(first);
    if (std::ranges::any_of(
            cases, [&](const CaseRuns& runs) { return value_in(runs.front()) != value; })) {
      header.emplace_back(axis.name);
    } else if (value && value != axis.fallback && value != AxisValue(false)) {
      title += fmt::format(" {}={}", axis.name, axis_cell(first, axis.name));
    }
  }

  std::vector<Row> rows{header};
  rows[0].insert(rows[0].end(), {"backend", "status", "median µs", "±95%", "TB/s", "TFLOP/s",
                                 "roofline", "speed-up"});
  for (const CaseRuns& runs : cases) {
    for (const Run& run : runs) {
      Row& row = rows.emplace_back();
      for (const std::string& name : header)
        row.push_back(&run == runs.data() ? axis_cell(run, name) : "");
      std::ranges::move(result_cells(run, runs), std::back_inserter(row));
    }
  }
  std::ranges::move(mean_rows(cases, header.size()), std::back_inserter(rows));
  return fmt::format("\n{}\n{}\n\n{}", title, conditions_line(first), lay_out(rows, header.size()));
}

}  // namespace

std::string run_tables(const std::vector<CaseRuns>& cases) {
  std::string text;
  for (auto start = cases.begin(); start != cases.end();) {
    const Run& first = start->front();
    const auto end = std::find_if(start, cases.end(), [&](const CaseRuns& runs) {
      const Run& run = runs.front();
      return run.suite != first.suite || run.routine != first.routine ||
             run.protocol != first.protocol;
    });
    text += table_of({start, end});
    start = end;
  }
  return text;
}

std::string perf_line(const Run& run) {
  return fmt::format(
      "[PERF] {:<15}:: median time {:.3f} ms; std {:.3f} ms; achieved tflops {:.3f} TFLOPs/sec; "
      "achieved tb_per_sec {:.3f} TB/sec\n",
      run.backend, run.timing->median_us / 1e3, run.timing->deviation_us / 1e3, run.tflops(),
      run.tb_per_second());
}

}  // namespace warpmark
