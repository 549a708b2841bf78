// `warpmark eval`. python/warpmark/_eval/plan.py turns the files into jobs, each one solution on
// one workload, and a supervised worker judges them.
#include <fmt/chrono.h>
#include <fmt/format.h>

#include <fstream>
#include <nlohmann/json.hpp>
#include <set>

#include "bench/process.hpp"
#include "bench/supervisor.hpp"
#include "cli/eval_report.hpp"
#include "cli/index_output.hpp"
#include "cli/worker.hpp"
#include "formats/trace_writer.hpp"
#include "index/recorder.hpp"

namespace warpmark {
namespace {

namespace fs = std::filesystem;

constexpr int kExitGpuModeFailed = 112;
constexpr double kDefaultTimeoutSeconds = 300;

struct Preset {
  std::string_view name;
  const char* timer;
  const char* cache;
  SamplingRule sampling;
};

constexpr std::array kPresets{
    Preset{"warpmark", "cupti", "read", {}},
    Preset{"sol-execbench", "cupti", "write", {.count = 50, .warmups = 10}},
    Preset{"flashinfer-bench", "cupti", "write", {.count = 150, .warmups = 10}},
    Preset{"gpumode", "events", "write", {.count = 100}},
    Preset{"kernelbench", "events", "write", {.count = 100, .warmups = 3}}};

Usage usage() {
  using enum FlagKind;
  std::vector<std::string> presets;
  for (const Preset& preset : kPresets) presets.emplace_back(preset.name);
  return {"warpmark eval",
          "Judge solutions to SOL-ExecBench, FlashInfer-Bench, GPU MODE or KernelBench problems.",
          {{"problem", kPositional, "a problem's folder, a trace set, or a KernelBench file"},
           {"solution", kValue, "a .json or .py file, or a folder of candidates"},
           {"definition", kValue, "SOL-ExecBench: in place of the folder's definition.json"},
           {"workload", kValue, "SOL-ExecBench: in place of the folder's workload.jsonl"},
           {"definitions", kList, "trace set: only these definitions"},
           {"solutions", kList, "trace set: only these solutions"},
           {"save-results", kSwitch, "trace set: append the traces to its traces/ folder"},
           {"mode", kValue, "GPU MODE: which cases", {"test", "benchmark", "leaderboard"}},
           {"only", kValue, "only the workload with this uuid"},
           {"atol", kValue, "in place of the problem's absolute tolerance"},
           {"rtol", kValue, "in place of its relative tolerance"},
           {"required-matched-ratio", kValue, "in place of its share of matching elements"},
           {"protocol", kValue, "how to time (default warpmark)", presets},
           {"iterations", kValue, "timed calls"},
           {"warmup-runs", kValue, "warm-up calls"},
           {"seed", kValue, "seeds the inputs (default 42)"},
           {"timeout", kValue, "seconds before a build or a call counts as hung (default 300)"},
           {"device", kValue, "auto (default), cpu or cuda:N"},
           {"output", kValue, "append the traces to this JSON Lines file", {}, 'o'},
           {"resume", kSwitch, "skip what --output or --save-results already holds"},
           {"json", kSwitch, "print the traces, and nothing else"},
           index_flag(),
           {"no-record", kSwitch, "keep the results out of the index"},
           {"print-runs", kSwitch}}};  // for `warpmark rerun`
}

std::vector<std::string> python(const std::string& module, const std::string& argument) {
  if (auto command = python_command(module, argument)) return std::move(*command);
  throw InputError(
      "eval needs warpmark's Python package and PyTorch; WARPMARK_PYTHON names the interpreter");
}

Json plan_jobs(const Flags& flags) {
  const std::string output = output_of(python("warpmark._eval.plan", json_line(flags.values())));
  // The last line, since the interpreter may warn before it.
  Json plan = Json::parse(output.substr(output.rfind('\n', output.size() - 2) + 1));
  if (plan.contains("error")) throw InputError(plan["error"].get<std::string>());
  return std::move(plan.at("jobs"));
}

// None of the formats times a graph.
Request request_from(const Flags& flags) {
  constexpr int64_t kMostCalls = 1'000'000;
  const std::string name = flags.text("protocol", "warpmark");
  const Preset& preset = *std::ranges::find(kPresets, name, &Preset::name);
  Request request{.protocol = {preset.timer, preset.cache, "eager"},
                  .sampling = preset.sampling,
                  .seed = static_cast<uint64_t>(flags.integer("seed", 42)),
                  .full_check = true,
                  .allow_slow = true,
                  .timeout_seconds = flags.real("timeout", kDefaultTimeoutSeconds, 0.1)};
  const auto calls = [&](const char* flag, int64_t fewest) {
    const int64_t count = flags.integer(flag, 0, fewest);
    if (count > kMostCalls) throw InputError(fmt::format("--{} is at most {}", flag, kMostCalls));
    return static_cast<int>(count);
  };
  if (flags.has("iterations")) request.sampling.count = calls("iterations", 1);
  if (flags.has("warmup-runs")) request.sampling.warmups = calls("warmup-runs", 0);
  return request;
}

// Trace files only grow. A line that an interrupted run tore is left, and closed.
class TraceFiles {
 public:
  const Json* earlier(const std::string& path, const Json& key) {
    if (opened_.insert(path).second) read(path);
    const auto found = traces_.find(key.dump());
    return found == traces_.end() ? nullptr : &found->second;
  }

  static void append(const fs::path& path, const std::string& text) {
    std::error_code ignored;
    fs::create_directories(path.parent_path(), ignored);
    std::ifstream before(path);
    const bool is_torn = before.seekg(-1, std::ios::end) && before.get() != '\n';
    if (!(std::ofstream(path, std::ios::app) << (is_torn ? "\n" : "") << text << std::flush)) {
      throw InputError("cannot write " + path.string());
    }
  }

 private:
  void read(const std::string& path) {
    const Json::json_pointer key("/warpmark/key");
    std::ifstream file(path);
    for (std::string line; std::getline(file, line);) {
      const Json trace = Json::parse(line, nullptr, false);
      if (!trace.is_object() || !trace.contains(key)) continue;
      // That is no verdict on the solution, and its cause may have been mended.
      if (trace["warpmark"].value("finding", "") == "invalid_problem") continue;
      traces_[trace[key].dump()] = trace;
    }
  }

  std::set<std::string> opened_;
  std::map<std::string, Json> traces_;
};

class Referee {
 public:
  explicit Referee(const Flags& flags)
      : request_(request_from(flags)),
        worker_command_(python("warpmark._eval.worker", flags.text("device", "auto"))) {}

  // The time of the problem's own reference, which is measured once for all solutions.
  std::optional<double> reference_us(Json job) {
    const auto [entry, is_new] = references_us_.try_emplace(job.at("case_key"));
    if (is_new && job.at("is_timed") == true) {
      job["solution"] = {{"name", "reference"}, {"language", "reference"}};
      Request request = request_;
      request.sampling = {};  // a reference can take seconds
      const Run run = ask_worker(job, request);
      if (run.timing) entry->second = run.timing->median_us;
    }
    return entry->second;
  }

  Run judge(const Json& job) {
    const Json& solution = job.at("solution");
    const std::string build = json_line({job.at("definition"), solution.at("digest")});
    Request request = request_;
    if (job.at("is_timed") == false) request.sampling = {.count = 1, .warmups = 0};
    Run run;
    if (job.contains("error")) {
      run.message = "invalid_problem: " + job["error"].get<std::string>();
    } else if (solution.contains("error")) {
      run = {.status = Status::kCompileError, .message = solution["error"]};
    } else if (const auto failed = failed_builds_.find(build); failed != failed_builds_.end()) {
      run = failed->second;
    } else {
      run = ask_worker(job, request);
      if (run.status == Status::kCompileError) failed_builds_[build] = run;
    }
    name(run, job);
    return run;
  }

 private:
  Run ask_worker(const Json& job, Request request) {
    request.axes = {{"job", json_line(job)}};
    request.backends = {{job.at("solution").at("name")}};
    if (!supervisor_) supervisor_.emplace(worker_command_, [] {});
    Run run;
    try {
      run = supervisor_->run(request).back();
      if (run.environment.device.empty()) {
        run.message = "invalid_problem: before the solution was loaded, " + run.message;
      }
    } catch (const NoDevice&) {
      throw;
    } catch (const InputError& rejection) {
      run.message = fmt::format("invalid_problem: {}", rejection.what());
    }
    // What such a solution did to its worker would fall on the next one.
    const std::string finding = finding_of(run);
    if (finding == "patched_function" || finding == "late_thread") supervisor_.reset();
    return run;
  }

  static void name(Run& run, const Json& job) {
    run.routine = fmt::format("{}-{}", job.at("format").get<std::string>(),
                              job.at("definition").get<std::string>());
    run.axes = job.at("workload").at("axes").get<Axes>();
    // Like names and axes can hide another reference or tolerance, which must not rank together.
    run.axes.set("problem_digest", job.at("case_key").get<std::string>());
    run.case_tag = job.at("workload").at("uuid");
    run.backend = job.at("solution").at("name");
    run.source_digest = job.at("solution").at("digest");
    run.command = job.at("command").get<std::vector<std::string>>();
    if (run.started_at.empty()) {
      run.started_at = fmt::format("{:%FT%T}Z", fmt::gmtime(std::time(nullptr)));
    }
  }

  Request request_;
  std::vector<std::string> worker_command_;
  std::optional<Supervisor> supervisor_;
  std::map<std::string, std::optional<double>> references_us_;
  std::map<std::string, Run> failed_builds_;
};

}  // namespace

int eval_command(Arguments arguments) {
  const Flags flags = parse_flags(usage(), arguments);
  if (flags.has("resume") && !flags.has("output") && !flags.has("save-results")) {
    throw InputError("--resume needs --output or --save-results");
  }
  Referee referee(flags);
  const Json jobs = plan_jobs(flags);
  if (flags.has("output")) TraceFiles::append(flags.text("output"), "");  // fails before the work
  if (flags.has("print-runs")) {
    for (const Json& job : jobs) print_out(json_line(referee.judge(job)) + "\n");
    return kExitFine;
  }
  index::Recorder recorder(flags.text("index"));
  TraceFiles files;
  EvalReport report;
  for (const Json& job : jobs) {
    const std::vector<std::string> paths = job.at("trace_files");
    const Json* earlier = flags.has("resume") ? files.earlier(paths.at(0), job.at("key")) : nullptr;
    Json trace = earlier != nullptr ? *earlier : Json();
    if (earlier == nullptr) {
      const Run run = referee.judge(job);
      trace = trace_of(job, run, run.timing ? referee.reference_us(job) : std::nullopt);
      for (const std::string& path : paths) TraceFiles::append(path, json_line(trace) + "\n");
      const bool is_result = job.at("is_timed") == true && !run.environment.device.empty();
      if (is_result && !flags.has("no-record")) recorder.record({&run, 1});
    }
    const std::string lines = report.add(job, trace);
    print_out(flags.has("json") ? json_line(trace) + "\n" : lines);
  }
  if (!flags.has("json")) print_out(report.summary());
  if (report.all_passed()) return kExitFine;
  return jobs.front().at("format") == "gpumode" ? kExitGpuModeFailed : kExitFailed;
}

}  // namespace warpmark
