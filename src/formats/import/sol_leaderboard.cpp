#include "formats/import/sol_leaderboard.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "formats/import/definition.hpp"
#include "formats/import/sources.hpp"
#include "formats/import/upstream.hpp"
#include "run/manifest/canonical.hpp"
#include "run/manifest/instant.hpp"
#include "run/manifest/names.hpp"
#include "warpmark/error.hpp"

namespace warpmark::formats {
namespace {

// Part of the published digests, so their wording is fixed.
constexpr std::string_view kSuiteNotes =
    "Correctness must pass on every case in the SOL evaluation stack.";
constexpr std::string_view kProtocolNotes =
    "Suite-mean latency and SOL-Score as published by the SOL-ExecBench leaderboard. Comparable "
    "only within one definition, GPU type, and evaluation stack version.";

std::string add_submission(Session& session, const Manifest& operation, const Document& hardware,
                           const std::string& id, const std::string& author) {
  Document metadata = metadata_of("sol-submission-" + id, author + " · " + operation.title());
  put(metadata, "authors", array_of({object_of({{"name", first_characters(author, 200)}})}));
  return session.add({ManifestKind::kImplementation, std::move(metadata),
                      object_of({{"projectRevision", object_of({{"version", "submission-" + id}})},
                                 {"operation", object_of({{"specDigest", operation.digest()}})},
                                 {"callable", object_of({{"language", "unknown"}})},
                                 {"support", support_of(operation, array_of({hardware}), true)},
                                 {"licensing", object_of({})}})},
                     {.slug = fmt::format("sol-{}-{}-{}", operation.name(), slug_of(author), id),
                      .project = add_author(session, "sol-user-" + author, author,
                                            "sol-execbench/user/" + author)});
}

Manifest protocol_of(const std::string& stack) {
  return {
      ManifestKind::kProtocol,
      metadata_of("sol-execbench-leaderboard-" + stack, "SOL-ExecBench evaluation stack " + stack),
      object_of(
          {{"harness", object_of({{"name", "SOL-ExecBench evaluation stack"}, {"version", stack}})},
           {"measurement",
            object_of({{"timer", "harness_reported"}, {"primaryStatistic", "mean"}})},
           {"correctness", object_of({{"reference", "definition reference implementation"},
                                      {"comparator", kDefinitionComparator}})},
           {"comparability",
            object_of({{"family", "sol_execbench_leaderboard"}, {"notes", kProtocolNotes}})}})};
}

bool counts(const Document& submission) {
  return uppercased(trimmed(required_text(submission, "status"))) == "COMPLETED" &&
         flag_at(submission, "is_correct") && !flag_at(submission, "is_disqualified");
}

}  // namespace

void SolLeaderboardReader::read_kernel_list(const Document& data) {
  for (const Document& kernel : items_of(field(data, "kernels")))
    tags_[text_at(kernel, "name")] = strings_of(field(kernel, "tags"));
}

void SolLeaderboardReader::read_kernel(const Document& data) {
  const std::string& name = required_text(data, "name");
  const Manifest operation = add_definition(session_, data, tags_[name]);
  Document cases = array_of({});
  for (const Document& workload : items_of(field(data, "workloads"))) {
    const std::string& uuid = text_at(workload, "uuid");
    append(cases,
           object_of(
               {{"externalId",
                 uuid.empty() ? short_digest(digest_of_json(field(workload, "axes")), 12) : uuid},
                {"axes", workload_axes(workload)}}));
    if (const Document& given = field(workload, "sol_ms"); !given.is_null()) {
      const double bound = number_in(given, "sol_ms");
      double& smallest = light_speed_ms_.try_emplace(name, bound).first->second;
      smallest = std::min(smallest, bound);
    }
  }
  // The label keeps the bound for submissions that come in a later import.
  Document metadata = metadata_of(operation.name() + "-suite", name + " · leaderboard suite");
  if (const auto bound = light_speed_ms_.find(name); bound != light_speed_ms_.end())
    put(metadata, "labels", object_of({{"sol_ms", fmt::format("{}", bound->second)}}));
  session_.add(
      {ManifestKind::kSuite, std::move(metadata),
       object_of({{"operationSpecDigest", operation.digest()},
                  {"cases", std::move(cases)},
                  {"correctness", object_of({{"comparator", kDefinitionComparator},
                                             {"description", kSuiteNotes}})},
                  {"aggregation", object_of({{"metric", "latency"}, {"statistic", "mean"}})}})});
}

std::optional<Manifest> SolLeaderboardReader::suite_of(const std::string& kernel) const {
  const auto operation = session_.sink.find_operation(kernel);
  if (!operation) return std::nullopt;
  return session_.sink.find_in_operation(ManifestKind::kSuite, operation->digest(), "");
}

std::optional<double> SolLeaderboardReader::light_speed_of(const std::string& kernel) {
  if (const auto bound = light_speed_ms_.find(kernel); bound != light_speed_ms_.end())
    return bound->second;
  const auto suite = suite_of(kernel);
  if (!suite) return std::nullopt;
  if (const Document& label = field(suite->document(), "metadata.labels.sol_ms"); !label.is_null())
    return light_speed_ms_[kernel] = number_in(label, "the label sol_ms");
  session_.report.warnings.insert(
      fmt::format("the submissions to {:.200} were not checked against the hardware's bound: "
                  "import its /api/kernels/<id> reply with them",
                  kernel));
  return std::nullopt;
}

void SolLeaderboardReader::read_submissions(const Document& data) {
  std::vector<const Document*> entries;
  for (const Document& submission : items_of(field(data, "submissions"))) {
    session_.attempt([&] {
      if (!counts(submission))
        return session_.pass_over("the submission is unfinished, incorrect or disqualified");
      entries.push_back(&submission);
    });
  }
  std::sort(entries.begin(), entries.end(), [](const Document* a, const Document* b) {
    return std::pair(number_at(*b, "sol_score"), a) < std::pair(number_at(*a, "sol_score"), b);
  });
  std::map<std::string, std::int64_t> taken;
  for (const Document* submission : entries) {
    const std::string& kernel = text_at(*submission, "kernel_name");
    const auto bound = light_speed_of(kernel);
    const auto latency = number_at(*submission, "latency_ms");
    if (bound && latency && *latency < *bound) {
      session_.pass_over("the submission is faster than the hardware's bound, so it needs review");
    } else if (session_.options.top && ++taken[kernel] > *session_.options.top) {
      session_.pass_over("not among the leaders that --top keeps");
    } else {
      session_.attempt([&] { read_submission(*submission); });
    }
  }
}

void SolLeaderboardReader::read_submission(const Document& submission) {
  const std::string& kernel = required_text(submission, "kernel_name");
  const auto operation = session_.sink.find_operation(kernel);
  const auto suite = suite_of(kernel);
  if (!operation || !suite)
    throw InputError(fmt::format(
        "the kernel \"{:.200}\" is unknown: import its /api/kernels/<id> reply too", kernel));
  const std::string id = to_plain_text(required(submission, "id"));
  const std::string& author = required_text(submission, "username");
  const std::string& gpu = required_text(submission, "gpu_type");
  const std::string& stack = required_text(submission, "evaluation_stack_version");
  const Document hardware = hardware_named(gpu);
  const Manifest environment(
      ManifestKind::kEnvironment,
      metadata_of(fmt::format("sol-execbench-{}-{}", gpu, stack),
                  fmt::format("SOL-ExecBench {}, stack {}", gpu, stack)),
      object_of(
          {{"hardware", hardware},
           {"software", object_of({{"libraries", object_of({{"evaluation_stack", stack}})}})}}));
  Document metrics;
  for (const char* key :
       {"sol_score", "latency_ms", "avg_speedup", "fast_1_count", "fast_1_total"}) {
    if (!field(submission, key).is_null()) put(metrics, key, required_number(submission, key));
  }
  const std::int64_t latency = whole_nanoseconds(required_number(submission, "latency_ms") * 1e6);
  session_.add(
      {ManifestKind::kRun,
       metadata_of("sol-submission-" + id, fmt::format("{} · {} · {}", author, kernel, gpu)),
       object_of(
           {{"observedAt", normalized_instant(required_text(submission, "finished_at"))},
            {"implementationDigest", add_submission(session_, *operation, hardware, id, author)},
            {"workloadDigest", suite->digest()},
            {"protocolDigest", session_.add(protocol_of(stack))},
            {"environmentDigest", session_.add(environment)},
            {"status", "passed"},
            {"timing", object_of({{"primaryStatistic", "mean"},
                                  {"latencyNs", object_of({{"mean", latency}})}})},
            {"sourceNative", object_of({{"source", kSolSource},
                                        {"benchmark", kernel},
                                        {"externalId", id},
                                        {"metrics", std::move(metrics)}})}})});
}

void restore_sol_implementation(Session& session, const Manifest& run) {
  const Document& spec = run.spec();
  if (text_at(spec, "sourceNative.source") != kSolSource ||
      session.sink.find(ManifestKind::kImplementation, text_at(spec, "implementationDigest"))) {
    return;
  }
  const auto workload = session.sink.find(ManifestKind::kSuite, text_at(spec, "workloadDigest"));
  const auto environment =
      session.sink.find(ManifestKind::kEnvironment, text_at(spec, "environmentDigest"));
  if (!workload || !environment) return;
  const auto operation =
      session.sink.find(ManifestKind::kOperation, text_at(workload->spec(), "operationSpecDigest"));
  if (!operation) return;
  add_submission(session, *operation, field(environment->spec(), "hardware"),
                 text_at(spec, "sourceNative.externalId"),
                 run.title().substr(0, run.title().find(" · ")));
}

}  // namespace warpmark::formats
