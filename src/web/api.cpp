// The routes of /api/v1. assets/openapi.yaml describes them.
#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "index/annotations.hpp"
#include "index/export.hpp"
#include "index/search/search.hpp"
#include "run/manifest/parse.hpp"
#include "web/assets.hpp"
#include "web/route.hpp"

namespace warpmark::web {
namespace {

constexpr std::size_t kMaxBatch = 20;

Document body_of(const Call& call) {
  try {
    return parse_strict_json(call.request.body);
  } catch (const InputError& error) {
    throw Problem(400, "INVALID_JSON", error.what());
  }
}

index::SearchOptions search_options(const Call& call) {
  return {call.query("cohort"), call.query("limit").empty() ? index::kMaxRows : call.page().limit};
}

Document resolve(const Call& call, const Document& request) {
  return index::search(call.index, index::query_of_request(request), search_options(call));
}

Reply resolve_batch(const Call& call) {
  const Document body = body_of(call);
  const auto& requests = items_of(field(body, "requests"));
  if (body.size() != 1 || requests.empty() || requests.size() > kMaxBatch) {
    throw Problem(422, "INVALID_BODY",
                  fmt::format("the body must be {{requests}}, with 1 to {} of them", kMaxBatch));
  }
  Document results;
  for (const Document& request : requests) append(results, resolve(call, request));
  return json_reply(object_of({{"results", std::move(results)}}));
}

Reply compare(const Call& call) {
  const Document body = body_of(call);
  const auto& runs = items_of(field(body, "runs"));
  if (body.size() != 1 ||
      !std::all_of(runs.begin(), runs.end(), [](const Document& run) { return run.is_string(); })) {
    throw Problem(422, "INVALID_BODY", "the body must be {runs}, a list of ids or digests");
  }
  return json_reply(index::compare_view(call.index, strings_of(field(body, "runs"))));
}

Reply artifact(const Call& call) {
  auto content = index::artifact_content(call.index, call.name);
  if (!content) throw Problem(404, "NOT_FOUND", "the index holds no file with that digest");
  return {200, "text/plain; charset=utf-8", std::move(*content)};
}

Reply catalog(const Call& call) {
  std::string bytes;
  index::export_catalog(call.index, index::Audience::kPublic,
                        [&](std::string_view piece) { bytes += piece; });
  bytes.shrink_to_fit();
  return as_download({200, "application/zstd", std::move(bytes)}, "catalog.jsonl.zst");
}

Reply me(const Call& call) {
  return json_reply(object_of({{"name", call.key.name},
                               {"scopes", call.key.scopes},
                               {"dailyQuota", call.key.daily_quota},
                               {"usedToday", call.key.used_today}}));
}

Reply hide_attestation(const Call& call) {
  index::hide_attestation(call.index, call.name);
  return json_reply(object_of({{"hidden", true}}));
}

// A route's function, from an expression in `call` that gives a Document.
#define WARPMARK_JSON(...) [](const Call& call) { return json_reply(__VA_ARGS__); }

constexpr std::array kRoutes = std::to_array<Route>({
    {"GET", "/search",
     WARPMARK_JSON(index::search(call.index, call.query("q"), search_options(call)))},
    {"POST", "/resolve/kernel", WARPMARK_JSON(resolve(call, body_of(call)))},
    {"POST", "/resolve/kernel/batch", resolve_batch},
    {"POST", "/compare", compare},
    {"POST", "/runs/{}/attestations",
     WARPMARK_JSON(index::file_attestation(call.index, call.name, call.key.name, body_of(call)),
                   201),
     kSubmitScope},
    {"POST", "/runs/{}/reports",
     WARPMARK_JSON(index::file_report(call.index, call.name, body_of(call)), 201), kSubmitScope},
    {"GET", "/runs/{}", WARPMARK_JSON(index::run_view(call.index, call.name))},
    {"GET", "/runs", WARPMARK_JSON(index::list_runs(call.index, call.run_filter(), call.page()))},
    {"GET", "/implementations/{}",
     WARPMARK_JSON(
         index::implementation_view(call.index, call.name, call.query("include") == "source"))},
    {"GET", "/operations/{}",
     WARPMARK_JSON(index::operation_view(call.index, call.name, call.query("workload"),
                                         call.query("cohort")))},
    {"GET", "/operations",
     WARPMARK_JSON(
         index::list_operations(call.index, call.query("family"), call.query("tag"), call.page()))},
    {"GET", "/records",
     WARPMARK_JSON(index::list_records(call.index, call.query("operation"), call.page()))},
    {"GET", "/projects/{}", WARPMARK_JSON(index::project_view(call.index, call.name))},
    {"GET", "/hardware", WARPMARK_JSON(index::list_hardware(call.index))},
    {"GET", "/models", WARPMARK_JSON(index::list_models(call.index))},
    {"GET", "/models/{}", WARPMARK_JSON(index::model_view(call.index, call.name))},
    {"GET", "/sources", WARPMARK_JSON(index::list_sources(call.index))},
    {"GET", "/coverage", WARPMARK_JSON(index::coverage_view(call.index))},
    {"GET", "/feed", WARPMARK_JSON(index::feed_view(call.index, call.query("since")))},
    {"GET", "/artifacts/{}", artifact},
    {"GET", "/exports/catalog.jsonl.zst", catalog},
    {"GET", "/openapi.json",
     [](const Call&) { return json_reply(parse_strict_yaml(*asset("openapi.yaml")).at(0)); }},
    {"GET", "/me", me, ""},
    {"POST", "/corrections",
     WARPMARK_JSON(index::file_correction(call.index, call.key.name, body_of(call))),
     kMaintainScope},
    {"GET", "/reports", WARPMARK_JSON(object_of({{"reports", index::list_reports(call.index)}})),
     kMaintainScope},
    {"POST", "/attestations/{}/hide", hide_attestation, kMaintainScope},
});

}  // namespace

std::span<const Route> api_routes() {
  return kRoutes;
}

}  // namespace warpmark::web
