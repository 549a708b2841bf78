#include "run/run.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <nlohmann/json.hpp>

#include "run/shell_words.hpp"
#include "warpmark/error.hpp"

namespace warpmark {
namespace {

constexpr std::array<std::string_view, 10> kStatusNames{
    "passed",  "wrong_values", "unwritten",     "out_of_bounds", "input_modified",
    "crashed", "timed_out",    "compile_error", "error",         "skipped"};

AxisValue axis_from_json(const std::string& name, const Json& value) {
  const auto is_whole = [](const Json& item) { return item.is_number_integer(); };
  if (value.is_boolean()) return value.get<bool>();
  if (is_whole(value)) return value.get<int64_t>();
  if (value.is_number()) return value.get<double>();
  if (value.is_string()) return value.get<std::string>();
  if (value.is_array() && std::ranges::all_of(value, is_whole)) {
    return value.get<std::vector<int64_t>>();
  }
  throw InputError(fmt::format("axis '{}' must be a number, a word or a list of integers", name));
}

template <class Value>
Json or_null(const std::optional<Value>& value) {
  return value ? Json(*value) : Json();
}

template <class Value>
std::optional<Value> optional_member(const Json& json, const char* key) {
  if (!json.contains(key) || json[key].is_null()) return std::nullopt;
  return json[key].get<Value>();
}

}  // namespace

// NOLINTBEGIN: library macros.
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Protocol, timer, cache, launch, dependent_launch)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Environment, device, architecture, gpu, processors, memory_bytes,
                                   l2_bytes, driver, cuda, warpmark)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Conditions, sm_clock_mhz, memory_clock_mhz, throttling,
                                   other_processes)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Check, rows, compared_rows, calls, max_absolute_error,
                                   max_relative_error, tolerance_used, absolute_tolerance,
                                   relative_tolerance, outlier_share, allowed_outlier_share)
// NOLINTEND

// The members that are written and read as they are.
#define WARPMARK_RUN_MEMBERS(MEMBER)                                                         \
  NLOHMANN_JSON_EXPAND(NLOHMANN_JSON_PASTE(                                                  \
      MEMBER, routine, axes, backend, backend_version, source_digest, message, notes, flops, \
      bytes, seed, protocol, environment, conditions, suite, case_tag, command, started_at))
#define WARPMARK_TIMING_MEMBERS(MEMBER)                                                  \
  NLOHMANN_JSON_EXPAND(NLOHMANN_JSON_PASTE(MEMBER, samples_us, median_us, median_low_us, \
                                           median_high_us, mean_us, deviation_us, host_us))
#define WARPMARK_WRITE_RUN(member) json[#member] = run.member;
#define WARPMARK_WRITE_TIMING(member) json[#member] = run.timing->member;
#define WARPMARK_READ_RUN(member) json.at(#member).get_to(run.member);
#define WARPMARK_READ_TIMING(member) json.at(#member).get_to(run.timing->member);

std::string_view status_name(Status status) {
  return kStatusNames.at(static_cast<size_t>(status));
}

Status parse_status(const std::string& name) {
  const auto* found = std::ranges::find(kStatusNames, name);
  if (found == kStatusNames.end()) throw InputError(fmt::format("unknown status '{}'", name));
  return static_cast<Status>(found - kStatusNames.begin());
}

double Run::tflops() const {
  return timing ? flops / timing->median_us / 1e6 : 0;
}
double Run::tb_per_second() const {
  return timing ? bytes / timing->median_us / 1e6 : 0;
}

std::string repeat_command(const Run& run) {
  return run.command.empty() ? "" : "warpmark " + join_words(run.command);
}

std::optional<std::string> unlike_conditions(const Run& left, const Run& right) {
  std::vector<std::string> differences;
  const auto note = [&](std::string_view what, const auto& first, const auto& second) {
    if (first != second)
      differences.push_back(fmt::format("{} {} against {}", what, first, second));
  };
  if (!left.environment.device.empty() && !right.environment.device.empty()) {
    note("device", left.environment.device, right.environment.device);
  }
  if (left.environment.processors > 0 && right.environment.processors > 0) {
    note("processors", left.environment.processors, right.environment.processors);
  }
  note("timer", left.protocol.timer, right.protocol.timer);
  note("cache", left.protocol.cache, right.protocol.cache);
  note("launch", left.protocol.launch, right.protocol.launch);
  note("dependent launch", left.protocol.dependent_launch, right.protocol.dependent_launch);
  if (differences.empty()) return std::nullopt;
  return fmt::format("{}", fmt::join(differences, "; "));
}

bool comparable(const Run& left, const Run& right) {
  return left.routine == right.routine && left.axes == right.axes &&
         !unlike_conditions(left, right);
}

void to_json(Json& json, const Axes& axes) {
  json = Json::object();
  for (const auto& axis : axes.values()) {
    std::visit([&](const auto& held) { json[axis.first] = held; }, axis.second);
  }
}

void from_json(const Json& json, Axes& axes) {
  if (!json.is_object()) throw InputError("'axes' must be an object");
  for (const auto& item : json.items()) {
    axes.set(item.key(), axis_from_json(item.key(), item.value()));
  }
}

void to_json(Json& json, const Run& run) {
  json = Json::object();
  WARPMARK_RUN_MEMBERS(WARPMARK_WRITE_RUN)
  json["status"] = status_name(run.status);
  json["floor_us"] = or_null(run.floor_us);
  json["check"] = or_null(run.check);
  json["median_us"] = nullptr;
  if (!run.timing) return;
  WARPMARK_TIMING_MEMBERS(WARPMARK_WRITE_TIMING)
  json["busy_us"] = or_null(run.timing->busy_us);
  json["tflops"] = run.tflops();
  json["tb_per_second"] = run.tb_per_second();
}

void from_json(const Json& json, Run& run) {
  run = {};
  WARPMARK_RUN_MEMBERS(WARPMARK_READ_RUN)
  run.status = parse_status(json.at("status").get<std::string>());
  run.floor_us = optional_member<double>(json, "floor_us");
  run.check = optional_member<Check>(json, "check");
  if (json.at("median_us").is_null()) return;
  run.timing.emplace();
  WARPMARK_TIMING_MEMBERS(WARPMARK_READ_TIMING)
  run.timing->busy_us = optional_member<double>(json, "busy_us");
}

}  // namespace warpmark
