// The pages: each is a view of the index, its figures and a template.
#include <fmt/format.h>

#include <array>
#include <charconv>
#include <cmath>

#include "index/annotations.hpp"
#include "index/search/search.hpp"
#include "run/manifest/instant.hpp"
#include "run/shell_words.hpp"
#include "web/assets.hpp"
#include "web/pages/comparison_table.hpp"
#include "web/pages/figures.hpp"
#include "web/pages/highlight.hpp"
#include "web/pages/templates.hpp"
#include "web/route.hpp"

namespace warpmark::web {
namespace {

// Longer files are a download away; a browser is slow to lay them out.
constexpr std::size_t kMaxShownSourceBytes = 512 << 10;

Reply page(std::string_view name, std::string_view title, Document view, int status = 200) {
  put(view, {{"pageName", name}, {"pageTitle", title}});
  return {status, "text/html; charset=utf-8", render(name, view)};
}

// A list, with what was asked of it and the link to its next page.
Reply list_page(const Call& call, std::string_view name, std::string_view title, Document view) {
  Document asked;
  std::string next = "?cursor=" + text_at(view, "nextCursor");
  for (const char* key :
       {"operation", "hardware", "source", "status", "since", "family", "tag", "limit"}) {
    const std::string value = call.query(key);
    put(asked, key, value);
    if (!value.empty()) next += fmt::format("&{}={}", key, url_encoded(value));
  }
  put(view, {{"asked", std::move(asked)}, {"nextPage", next}});
  return page(name, title, std::move(view));
}

// Marks the option of a picker that is in force.
void mark_chosen(Document& options, std::string_view key, const std::string& chosen) {
  for (Document& option : options) put(option, "chosen", text_at(option, key) == chosen);
}

Reply home(const Call& call) {
  const index::Transaction snapshot(call.index, index::Transaction::kRead);
  Document view = index::list_operations(call.index, "", "", {.limit = 24});
  put(view, {{"coverage", index::coverage_view(call.index)},
             {"sources", field(index::list_sources(call.index), "sources")},
             {"records", field(index::list_records(call.index, "", {.limit = 8}), "records")}});
  return page("home", "Kernel results", std::move(view));
}

Reply search(const Call& call) {
  Document view = index::search(call.index, call.query("q"), {call.query("cohort"), 50});
  add_relative_speeds(view["groups"]["exact"]);
  mark_chosen(view["cohortOptions"], "key", text_at(view, "cohort.comparisonKey"));
  const std::string title = call.query("q").empty() ? "Search" : call.query("q");
  return page("search", title, std::move(view));
}

Reply run(const Call& call) {
  Document view = index::run_view(call.index, call.name);
  put(view, {{"samplesChart", samples_figure(field(view, "samplesNs"))},
             {"rooflineChart", roofline_figure(field(view, "headroom"))},
             {"leads", text_at(view, "cohort.headRunId") == text_at(view, "run.id")},
             {"host", call.request.host},
             {"today", instant_now()}});
  const std::string title = "Run " + text_at(view, "run.shortId");
  return page("run", title, std::move(view));
}

Reply implementation(const Call& call) {
  Document view = index::implementation_view(call.index, call.name, true);
  const std::string& source = text_at(view, "sourceCode.content");
  const std::vector<std::string> fetch = {
      "curl", fmt::format("http://{}{}/implementations/{}?include=source", call.request.host,
                          kApiPrefix, url_encoded(text_at(view, "implementation.slug")))};
  put(view, {{"listing", source.size() > kMaxShownSourceBytes
                             ? ""
                             : highlighted(source, text_at(view, "sourceCode.language"))},
             {"fetchCommand", join_words(fetch)}});
  const std::string title = text_at(view, "implementation.name");
  return page("implementation", title, std::move(view));
}

Reply source_file(const Call& call) {
  const Document view = index::implementation_view(call.index, call.name, true);
  if (field(view, "sourceCode").is_null()) {
    throw Problem(404, "NOT_FOUND", "the index holds no source of this implementation");
  }
  return {200, "text/plain; charset=utf-8", text_at(view, "sourceCode.content")};
}

Reply operation(const Call& call) {
  Document view =
      index::operation_view(call.index, call.name, call.query("workload"), call.query("cohort"));
  add_relative_speeds(view["records"]);
  mark_chosen(view["workloads"], "id", text_at(view, "selectedWorkloadId"));
  mark_chosen(view["cohortOptions"], "key", text_at(view, "cohort.comparisonKey"));
  const auto& records = items_of(field(view, "records"));
  const Document primary = records.empty() ? Document() : field(records[0], "primary");
  put(view, {{"sweepChart", sweep_figure(field(view, "sweep"), primary)},
             {"historyChart", history_figure(field(view, "history"), primary)},
             {"rooflineChart", roofline_figure(field(view, "headroom"))}});
  const std::string title = text_at(view, "operation.name");
  return page("operation", title, std::move(view));
}

Reply records(const Call& call) {
  Document view = index::list_records(call.index, call.query("operation"), call.page());
  for (Document& record : view["records"]) {
    const auto& history = items_of(field(record, "history"));
    put(record,
        {{"improvementPct", history.empty() ? Document() : field(history.back(), "improvementPct")},
         {"historyChart",
          history_figure(field(record, "history"), field(record, "current.primary"))}});
  }
  return list_page(call, "records", "Records", std::move(view));
}

Reply compare(const Call& call) {
  std::vector<std::string> runs;
  std::string query;
  for (const auto& [name, value] : call.request.query) {
    if (name != "run" || value.empty()) continue;
    runs.push_back(value);
    query += fmt::format("run={}&", url_encoded(value));
  }
  const std::string format = call.query("format");
  const bool asks_for_runs = runs.size() < 2 && format.empty();
  Document view = asks_for_runs ? Document() : index::compare_view(call.index, runs);
  if (format == "json") return as_download(json_reply(view), "comparison.json");
  if (format == "csv") {
    return as_download({200, "text/csv; charset=utf-8", comparison_csv(view)}, "comparison.csv");
  }
  if (format == "md") {
    return as_download({200, "text/markdown; charset=utf-8", comparison_markdown(view)},
                       "comparison.md");
  }
  if (!format.empty()) throw Problem(400, "BAD_REQUEST", "format must be md, csv or json");
  if (is_true(field(view, "comparable"))) add_relative_speeds(view["runs"]);
  put(view, {{"given", runs}, {"runQuery", query}, {"hasRoom", runs.size() < 8}});
  return page("compare", "Compare", std::move(view));
}

// The form's filled-in fields as the body that the API takes.
Document form_body(const Call& call) {
  Document body = object_of({});
  for (const auto& [name, text] : call.request.form) {
    if (name == "token" || text.empty()) continue;
    double number = 0;
    const bool is_number =
        name == "observedNs" &&
        *std::from_chars(text.data(), text.data() + text.size(), number).ptr == '\0' &&
        std::isfinite(number);
    put(body, name, is_number ? Value(number) : Value(text));
  }
  return body;
}

Reply see_other(const std::string& location) {
  Reply reply(303, "", "");
  reply.headers.emplace_back("Location", location);
  return reply;
}

Reply file_attestation(const Call& call) {
  const Document filed =
      index::file_attestation(call.index, call.name, call.key.name, form_body(call));
  return see_other(fmt::format("/runs/{}#notes", text_at(filed, "runId")));
}

Reply file_report(const Call& call) {
  const Document filed = index::file_report(call.index, call.name, form_body(call));
  return see_other(fmt::format("/runs/{}#report-filed", text_at(filed, "runId")));
}

Reply static_file(const Call& call) {
  const auto content = asset(call.name);
  const bool is_style = call.name.ends_with(".css");
  if (!content || !(is_style || call.name.ends_with(".svg"))) {
    throw Problem(404, "NOT_FOUND", "there is no such file");
  }
  return {200, is_style ? "text/css; charset=utf-8" : "image/svg+xml", std::string(*content)};
}

Reply runs(const Call& call) {
  Document view = index::list_runs(call.index, call.run_filter(), call.page());
  put(view, "sources", field(index::list_sources(call.index), "sources"));
  mark_chosen(view["sources"], "slug", call.query("source"));
  return list_page(call, "runs", "Runs", std::move(view));
}

Reply operations(const Call& call) {
  return list_page(
      call, "operations", "Operations",
      index::list_operations(call.index, call.query("family"), call.query("tag"), call.page()));
}

Reply project(const Call& call) {
  const Document view = index::project_view(call.index, call.name);
  return page("project", text_at(view, "project.name"), view);
}

constexpr std::array kRoutes = std::to_array<Route>({
    {"GET", "/", home},
    {"GET", "/search", search},
    {"POST", "/runs/{}/attestations", file_attestation, kSubmitScope},
    {"POST", "/runs/{}/reports", file_report, kSubmitScope},
    {"GET", "/runs/{}", run},
    {"GET", "/runs", runs},
    {"GET", "/implementations/{}/source", source_file},
    {"GET", "/implementations/{}", implementation},
    {"GET", "/operations/{}", operation},
    {"GET", "/operations", operations},
    {"GET", "/projects/{}", project},
    {"GET", "/records", records},
    {"GET", "/compare", compare},
    {"GET", "/about", [](const Call&) { return page("about", "How to read this site", {}); }},
    {"GET", "/assets/{}", static_file},
});

}  // namespace

std::span<const Route> page_routes() {
  return kRoutes;
}

Reply error_page(const Problem& problem) {
  return page(
      "error", fmt::format("Error {}", problem.status),
      object_of({{"status", problem.status}, {"code", problem.code}, {"detail", problem.what()}}),
      problem.status);
}

}  // namespace warpmark::web
