// How names and figures are shown to people, on pages and in the terminal alike.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "run/manifest/document.hpp"

namespace warpmark::index {

// "812 ns", "8.52 µs", "147.8 µs".
std::string format_duration(double nanoseconds);
// A {value, unit} object, such as a row's `primary`: a duration, or the number and its unit.
std::string format_measurement(const Document& measurement);
// Its value in nanoseconds, if its unit is one of time.
std::optional<double> nanoseconds_of(const Document& measurement);
// "#3", "#1=" or "" from a row's `rank` and `tiedWithPrevious`.
std::string format_rank(const Document& row);
// "SOL 0.7953 · 4.70× reference · 14/14 cases faster".
std::string format_source_metrics(const Document& metrics);

// "002_fused_add_rmsnorm_h4096" gives "Fused add RMSNorm h4096". A title with spaces is kept.
std::string operation_name(std::string_view title);
// A title without the " · " segments that only repeat its operation.
std::string implementation_name(std::string_view title, std::string_view operation_slug);
// "suite of 14 cases · mean latency", or a case's variable axes and its dtypes.
std::string workload_label(const Document& workload_spec, const Document& operation_spec);
// The sorted dtypes of a case's tensors, or for a suite those of the operation's input tensors.
Document workload_dtypes(const Document& workload_spec, const Document& operation_spec);
std::string tolerance_summary(const Document& workload_spec);
std::string environment_summary(const Document& environment_spec);

}  // namespace warpmark::index
