#include <fmt/format.h>

#include <csignal>

#include "bench/supervisor.hpp"
#include "cli/bench_cases.hpp"
#include "cli/bench_output.hpp"
#include "cli/index_output.hpp"
#include "cli/progress.hpp"
#include "cli/worker.hpp"
#include "index/recorder.hpp"

namespace warpmark {
namespace {

volatile std::sig_atomic_t caught_signal = 0;

struct Interrupted {};

void catch_interrupts() {
  for (const int number : {SIGINT, SIGTERM}) {
    std::signal(number, [](int caught) { caught_signal = caught; });
  }
}

std::vector<Flag> run_flags() {
  using enum FlagKind;
  return {{"suite", kList, "suites to run, by name or as JSON Lines files"},
          {"testlist", kValue, "a file with the flags of one case on each line"},
          {"device", kValue, "auto (default), cpu or cuda:N"},
          {"output_path", kValue, "also write a CSV file"},
          {"json", kSwitch, "print JSON Lines, a line for each case and backend"},
          {"format", kValue, "print only this", {"table", "perf", "json"}},
          index_flag(),
          {"no-record", kSwitch, "keep the results out of the index"}};
}

// Sets the case's error if it turns out to be bad input.
CaseRuns run_case(Supervisor& supervisor, PlannedCase& planned) {
  CaseRuns runs;
  try {
    if (planned.error.empty()) runs = supervisor.run(planned.request);
  } catch (const NoDevice&) {
    throw;
  } catch (const InputError& error) {
    if (planned.place.empty()) throw;
    planned.error = error.what();
  }
  if (!planned.error.empty()) {
    runs.push_back({.routine = planned.request.routine,
                    .axes = planned.request.axes,
                    .message = planned.error});
  }
  for (Run& run : runs) {
    run.suite = planned.suite;
    run.case_tag = planned.flags.text("case_tag");
    run.command = planned.command;
  }
  return runs;
}

int exit_status(const PlannedCase& planned, const CaseRuns& runs) {
  if (!planned.error.empty()) return kExitUsage;
  const auto counts = [&](const Run& run) {
    const bool excused =
        run.status == Status::kWrongValues && planned.flags.has("allow_output_mismatch");
    return is_failure(run.status) && !excused;
  };
  return std::ranges::any_of(runs, counts) ? kExitFailed : kExitFine;
}

// Returns the exit status.
int run_cases(BenchPlan& plan, BenchOutput& output) {
  Progress progress(plan.cases.size());
  Supervisor supervisor(worker_for(plan), [&] {
    if (caught_signal != 0) throw Interrupted{};
    progress.draw();
  });
  index::Recorder recorder(plan.flags.text("index"));
  int status = kExitFine;
  for (PlannedCase& planned : plan.cases) {
    const CaseRuns runs = run_case(supervisor, planned);
    progress.erase();
    progress.advance();
    if (!plan.flags.has("no-record")) recorder.record(runs);
    output.add(planned, runs);
    status = std::max(status, exit_status(planned, runs));
  }
  return status;
}

}  // namespace

int bench_command(Arguments arguments) {
  BenchPlan plan = plan_bench(arguments, run_flags());
  BenchOutput output(plan);
  catch_interrupts();
  int status = kExitFine;
  try {
    status = run_cases(plan, output);
  } catch (const Interrupted&) {
    fmt::print(stderr, "warpmark: interrupted; the finished cases are kept\n");
    status = 128 + caught_signal;
  } catch (const Error&) {
    output.finish();
    throw;
  }
  output.finish();
  return status;
}

}  // namespace warpmark
