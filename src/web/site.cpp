#include "web/site.hpp"

#include <fmt/format.h>
#include <sched.h>

#include <algorithm>

#include "run/manifest/names.hpp"

namespace warpmark::web {
namespace {

// Pages have no scripts, and take nothing from elsewhere.
constexpr const char* kContentPolicy =
    "default-src 'none'; style-src 'self'; img-src 'self'; form-action 'self'; base-uri 'none'; "
    "frame-ancestors 'none'";

unsigned usable_cores() {
  cpu_set_t cores{};
  sched_getaffinity(0, sizeof cores, &cores);
  return std::clamp(CPU_COUNT(&cores), 2, 16);
}

bool is_for_api(const Request& request) {
  return request.path.starts_with(kApiPrefix);
}

// What stands for {}, if the path fits the pattern.
std::optional<std::string_view> match(std::string_view pattern, std::string_view path) {
  const std::size_t slot = pattern.find("{}");
  if (slot == std::string::npos) return path == pattern ? std::optional("") : std::nullopt;
  const std::string_view suffix = pattern.substr(slot + 2);
  if (path.size() <= slot + suffix.size() || !path.starts_with(pattern.substr(0, slot)) ||
      !path.ends_with(suffix)) {
    return std::nullopt;
  }
  return path.substr(slot, path.size() - slot - suffix.size());
}

// Never from the URL, which browsers and proxies keep.
std::string token_of(const Request& request) {
  constexpr std::string_view kScheme = "bearer ";
  return lowercased(request.authorization).starts_with(kScheme)
             ? request.authorization.substr(kScheme.size())
             : parameter(request.form, "token");
}

index::ApiKey authorize(index::Index& index, const Request& request, std::string_view scope) {
  const auto key = index::use_api_key(index, trimmed(token_of(request)));
  if (!key) {
    throw Problem(401, "TOKEN_REQUIRED",
                  "this needs a valid token; `warpmark token create NAME` makes one");
  }
  if (!scope.empty() && std::count(key->scopes.begin(), key->scopes.end(), scope) == 0) {
    throw Problem(403, "SCOPE_REQUIRED", fmt::format("this token lacks the scope {}", scope));
  }
  return *key;
}

Reply problem_reply(const Problem& problem) {
  Reply reply = json_reply(object_of({{"type", "/about#errors"},
                                      {"title", joined(words_of(problem.code), " ")},
                                      {"status", problem.status},
                                      {"code", problem.code},
                                      {"detail", problem.what()},
                                      {"requestId", problem.id}}),
                           problem.status);
  reply.content_type = "application/problem+json";
  return reply;
}

// Call inside a catch block.
Problem current_problem() {
  std::string cause;
  try {
    throw;
  } catch (const Problem& problem) {
    return problem;
  } catch (const index::Refusal& refusal) {
    return {refusal.kind(), refusal.code(), refusal.what()};
  } catch (const InputError& error) {
    return {400, "BAD_REQUEST", error.what()};
  } catch (const index::StorageError& error) {
    if (error.busy()) return {503, "INDEX_BUSY", "another program is writing to the index"};
    cause = error.what();
  } catch (const std::exception& error) {
    cause = error.what();
  }
  // The cause may name files, so it goes only to the log.
  const std::string id = index::new_id();
  fmt::print(stderr, "request {}: {}\n", id, cause);
  Problem problem(500, "INTERNAL_ERROR", "the server's log has the cause, under " + id);
  problem.id = id;
  return problem;
}

Reply preflight_reply() {
  Reply reply(204, "", "");
  reply.headers = {{"Access-Control-Allow-Methods", "GET, POST"},
                   {"Access-Control-Allow-Headers", "Authorization, Content-Type"}};
  return reply;
}

}  // namespace

Site::Site(const std::filesystem::path& index_file, AccessRules rules, std::size_t cache_bytes)
    : guard_(std::move(rules)),
      watcher_(index_file, usable_cores()),
      readers_(index_file, usable_cores()),
      exporter_(index_file, 1),
      writer_(index_file, 1),
      cache_(cache_bytes) {}

Reply Site::answer(const Request& request) {
  try {
    guard_.admit(request);
    return request.method == "OPTIONS" ? with_policies(request, preflight_reply())
                                       : dispatch(request);
  } catch (...) {
    return refuse(request, current_problem());
  }
}

Reply Site::refuse(const Request& request, Problem problem) const {
  if (problem.id.empty()) problem.id = index::new_id();
  const bool for_browser = request.path.starts_with('/') && !is_for_api(request);
  Reply reply = for_browser ? error_page(problem) : problem_reply(problem);
  if (problem.status == 401) reply.headers.emplace_back("WWW-Authenticate", "Bearer");
  if (problem.status == 503 || std::string_view(problem.code) == "RATE_LIMITED") {
    reply.headers.emplace_back("Retry-After", "1");
  }
  return with_policies(request, std::move(reply));
}

Reply Site::dispatch(const Request& request) {
  const bool for_api = is_for_api(request);
  const auto path = std::string_view(request.path).substr(for_api ? kApiPrefix.size() : 0);
  std::string other_method;
  for (const Route& route : for_api ? api_routes() : page_routes()) {
    const auto name = match(route.path, path);
    if (!name) continue;
    if (route.method == request.method) {
      return with_policies(request, route.scope != nullptr
                                        ? write(route, request, std::string(*name))
                                        : read(route, request, std::string(*name)));
    }
    if (other_method.empty()) other_method = route.method;
  }
  if (other_method.empty()) throw Problem(404, "NOT_FOUND", "there is nothing at this address");
  Reply reply = refuse(request, {405, "METHOD_NOT_ALLOWED", "this address takes " + other_method});
  reply.headers.emplace_back("Allow", other_method);
  return reply;
}

Reply Site::read(const Route& route, const Request& request, std::string name) {
  // Pages quote their own address, so the host is a part of the key.
  const bool is_export = route.path.starts_with("/exports/");
  const std::string key = is_export
                              ? request.path
                              : fmt::format("{} {} {}", request.host, request.target, request.body);
  const std::int64_t generation = watcher_.borrow()->generation();
  if (auto reply = cache_.find(key, generation)) return std::move(*reply);
  const IndexPool::Loan index = (is_export ? exporter_ : readers_).borrow();
  // Whoever was ahead in the queue may have asked the same.
  if (auto reply = cache_.find(key, generation)) return std::move(*reply);
  Reply reply = route.answer({*index, request, std::move(name)});
  cache_.keep(key, generation, reply);
  return reply;
}

Reply Site::write(const Route& route, const Request& request, std::string name) {
  const IndexPool::Loan index = writer_.borrow();
  return route.answer({*index, request, std::move(name), authorize(*index, request, route.scope)});
}

Reply Site::with_policies(const Request& request, Reply reply) const {
  reply.headers.insert(reply.headers.end(), {{"Content-Security-Policy", kContentPolicy},
                                             {"X-Content-Type-Options", "nosniff"},
                                             {"Cross-Origin-Resource-Policy", "same-origin"},
                                             {"Referrer-Policy", "same-origin"},
                                             {"Cache-Control", "no-cache"}});
  if (guard_.shares_with(request.origin)) {
    reply.headers.insert(reply.headers.end(),
                         {{"Access-Control-Allow-Origin", request.origin}, {"Vary", "Origin"}});
  }
  return reply;
}

}  // namespace warpmark::web
