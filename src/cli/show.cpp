#include <fmt/format.h>

#include "cli/index_output.hpp"
#include "index/display.hpp"
#include "index/views.hpp"
#include "run/manifest/names.hpp"

namespace warpmark {
namespace {

// Leaves out the rows that have no value.
TextRows labelled(std::initializer_list<Member> values) {
  TextRows rows;
  for (const auto& [label, value] : values) {
    const Document& held = value.json();
    std::string text = held.is_array() ? joined(strings_of(held), ", ") : to_plain_text(held);
    if (!text.empty()) rows.push_back({std::string(label), std::move(text)});
  }
  return rows;
}

std::string headroom_text(const Document& headroom) {
  if (headroom.is_null()) return "";
  return fmt::format("{:.2f}× the estimated floor of {}", required_number(headroom, "ratio"),
                     index::format_duration(required_number(headroom, "floorNs")));
}

std::string result_text(const Document& primary) {
  if (primary.is_null()) return "";
  std::string text = index::format_measurement(primary) + " " + text_at(primary, "statistic");
  if (const Document& interval = field(primary, "uncertainty"); !interval.is_null()) {
    text +=
        fmt::format(", 95% from {} to {}", index::format_duration(required_number(interval, "low")),
                    index::format_duration(required_number(interval, "high")));
  }
  const std::string samples = to_plain_text(field(primary, "sampleCount"));
  return samples.empty() ? text : text + ", " + samples + " samples";
}

std::string run_text(const Document& view) {
  const auto at = [&](std::string_view path) -> const Document& { return field(view, path); };
  const std::string rank = index::format_rank(at("cohort"));
  TextRows notes;
  for (const Document& rerun : items_of(at("reruns"))) {
    notes.push_back({text_at(rerun, "at").substr(0, 10), "rerun",
                     is_true(field(rerun, "reproduced")) ? "reproduced" : "could_not_reproduce",
                     text_at(rerun, "detail")});
  }
  for (const Document& note : items_of(at("attestations"))) {
    notes.push_back({text_at(note, "at").substr(0, 10), text_at(note, "author"),
                     text_at(note, "type"), text_at(note, "body")});
  }
  return printable(fmt::format("Run {}: {} on {}", text_at(view, "run.shortId"),
                               text_at(view, "implementation.name"),
                               text_at(view, "operation.name"))) +
         "\n" +
         aligned(labelled(
             {{"status", at("run.status")},
              {"result", result_text(at("primary"))},
              {"rank", rank.empty() ? "" : rank + " of " + to_plain_text(at("cohort.size"))},
              {"not ranked", at("cohort.ineligibleReasons")},
              {"retracted", at("lifecycle.retracted.reason")},
              {"superseded by", at("lifecycle.supersededById")},
              {"evidence",
               text_at(view, "evidence") + (is_true(at("lifecycle.disputed")) ? ", disputed" : "")},
              {"headroom", headroom_text(at("headroom"))},
              {"source metrics", index::format_source_metrics(at("sourceNativeMetrics"))},
              {"workload", at("workload.label")},
              {"implementation", at("implementation.slug")},
              {"revision", at("implementation.revision")},
              {"operation", at("operation.slug")},
              {"source", at("provenance.source.name")},
              {"external id", at("provenance.externalId")},
              {"observed", at("run.observedAt")},
              {"id", at("run.id")},
              {"digest", at("run.digest")},
              {"comparison key", at("cohort.comparisonKey")},
              {"command", at("command")},
              {"notes", at("notes")}})) +
         section("Protocol", fact_rows(at("protocol"))) +
         section("Environment", fact_rows(at("environment"))) +
         section("Replications and notes", notes);
}

std::string implementation_text(const Document& view) {
  const auto at = [&](std::string_view path) -> const Document& { return field(view, path); };
  TextRows techniques;
  for (const Document& found : items_of(at("techniques"))) {
    techniques.push_back({text_at(found, "trait"), text_at(found, "value"),
                          "line " + to_plain_text(field(found, "line")),
                          text_at(found, "evidence")});
  }
  return printable(fmt::format("{}, for {}", text_at(view, "implementation.name"),
                               text_at(view, "operation.name"))) +
         "\n" +
         aligned(labelled(
             {{"about", at("implementation.description")},
              {"project", at("project.name")},
              {"revision", at("implementation.revision")},
              {"language", at("interface.language")},
              {"verdict", joined(words_of(text_at(view, "usage.verdict")), " ")},
              {"install", at("usage.install.command")},
              {"licence",
               at("license.concluded").is_null() ? "unknown" : text_at(view, "license.concluded")},
              {"source", at("source.url")},
              {"hardware", at("support.hardware")},
              {"dtypes", at("support.dtypes")},
              {"evidence", at("trust.evidence")},
              {"records held", at("standing.records")},
              {"digest", at("implementation.digest")}})) +
         section("Results", result_rows(at("bestResults"), true)) +
         section("Techniques", techniques);
}

std::string operation_text(const Document& view) {
  const auto at = [&](std::string_view path) -> const Document& { return field(view, path); };
  TextRows workloads;
  for (const Document& workload : items_of(at("workloads"))) {
    workloads.push_back(
        {text_at(workload, "label"), to_plain_text(field(workload, "runs")) + " runs"});
  }
  return printable(text_at(view, "operation.name")) + "\n" +
         aligned(labelled({{"about", at("operation.summary")},
                           {"family", at("operation.family")},
                           {"models", at("operation.models")},
                           {"digest", at("operation.semanticDigest")},
                           {"headroom", headroom_text(at("headroom"))}})) +
         section(text_at(view, "cohort.description"), result_rows(at("records"), false)) +
         section("Workloads", workloads);
}

bool was_found(const std::function<void()>& show) {
  try {
    show();
    return true;
  } catch (const index::Refusal& refusal) {
    if (refusal.kind() != index::Refusal::kNotFound) throw;
    return false;
  }
}

}  // namespace

int show_command(Arguments arguments) {
  const Flags flags =
      parse_flags({"warpmark show",
                   "Show a run, an implementation or an operation.",
                   {{"id", FlagKind::kPositional,
                     "an id, a slug, a digest, or the first 8 digits of a run's digest"},
                    index_flag(),
                    json_flag()}},
                  arguments);
  if (!flags.has("id")) throw InputError("name what to show; `warpmark search` gives ids");
  const std::string id = flags.text("id");
  index::Index index = open_index(flags);
  if (was_found([&] { print_reply(flags, index::run_view(index, id), run_text); }) ||
      was_found([&] {
        print_reply(flags, index::implementation_view(index, id, flags.has("json")),
                    implementation_text);
      }) ||
      was_found([&] { print_reply(flags, index::operation_view(index, id), operation_text); })) {
    return kExitFine;
  }
  throw InputError(
      fmt::format("the index has no run, implementation or operation \"{}\"", printable(id)));
}

}  // namespace warpmark
