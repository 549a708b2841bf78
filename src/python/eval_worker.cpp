// The worker of `warpmark eval`. A problem's Python becomes an Operator, and its solution a
// Backend.
#include <deque>
#include <utility>

#include "bench/measure.hpp"
#include "bench/worker.hpp"
#include "core/card.hpp"
#include "core/dtype.hpp"
#include "python/ffi.hpp"

namespace warpmark::python {
namespace {

// A stranger's kernel gets a closer watch than the problem's own reference.
constexpr SpotChecks kSolutionChecks{.chance = 0.5, .seconds = 1};

// A stranger's code can hang anywhere, so loading it has a time limit too.
class Impatient : public Witness {
 public:
  explicit Impatient(Witness& inner) : inner_(inner) {}

  void case_starts(const Run& blank) override { inner_.case_starts(blank); }
  void turn_starts(const Run& run, bool /*has_time_limit*/) override {
    inner_.turn_starts(run, true);
  }
  void turn_ends() override { inner_.turn_ends(); }

 private:
  Witness& inner_;
};

// Whatever Python raises becomes a `Failure`.
template <class Failure, class... Arguments>
ffi::Any call_or(const ffi::Function& function, const Arguments&... arguments) {
  try {
    return function(arguments...);
  } catch (const ffi::Error& error) {
    throw Failure(error.message());
  }
}

template <class Value>
Value member(const Record& record, const char* name) {
  return record.at(name).cast<Value>();
}

// `steps` are the methods of Trial, in python/warpmark/_eval/trial.py.
class Entrant : public Backend {
 public:
  explicit Entrant(const Record& steps) : steps_(steps), call_(step("call")) {
    call_or<CompileError>(step("load"));
  }

  void set_up(const Call& /*call*/) override { call_or<Error>(step("warm_up")); }
  void call(const Call& /*call*/) override { call_or<Error>(call_); }
  void stage() override { call_or<Error>(step("stage")); }
  void deliver() override { call_or<Error>(step("deliver")); }

 private:
  [[nodiscard]] ffi::Function step(const char* name) const {
    return member<ffi::Function>(steps_, name);
  }

  const Record& steps_;
  ffi::Function call_;
};

class Hearing {
 public:
  Hearing(Record trial, DLDevice where) : trial_(std::move(trial)), where_(where) {
    for (const Record& buffer : member<ffi::Array<Record>>(trial_, "buffers")) add(buffer);
    // One generator makes all the inputs at once.
    problem_.tensors.front().fill = [this](const FillContext& context) { fill(context); };
    problem_.bytes = member<double>(trial_, "bytes");
    op_.describe = [this](const Axes& /*axes*/, uint64_t /*seed*/) { return problem_; };
    op_.reference = [this](const Call& /*call*/, const ReferenceJob& job) {
      ask("expect", shared(job.results));
    };
  }

  Run judge(Request request, Device& device, Witness& witness) {
    request.axes = {};
    const SpotChecks checks = member<bool>(trial_, "is_reference") ? SpotChecks{} : kSolutionChecks;
    Run run = measure_once(request, device, witness, checks);
    if (run.status == Status::kPassed && ask("turn_to_unusual_inputs").cast<bool>()) {
      request.sampling = {.count = 1, .warmups = 0};
      Run unusual = measure_once(request, device, witness, checks);
      if (unusual.status != Status::kPassed) run = std::move(unusual);
    }
    const auto verdict = ask("verdict", text(status_name(run.status)), run.message).cast<Record>();
    run.status = parse_status(member<std::string>(verdict, "status"));
    run.message = member<std::string>(verdict, "message");
    run.backend_version = member<std::string>(verdict, "version");
    for (const ffi::String& note : member<ffi::Array<ffi::String>>(verdict, "notes")) {
      run.notes.emplace_back(note);
    }
    if (run.status != Status::kPassed) run.timing.reset();
    return run;
  }

 private:
  template <class... Arguments>
  ffi::Any ask(const char* step, const Arguments&... arguments) const {
    return call_or<InputError>(member<ffi::Function>(trial_, step), arguments...);
  }

  void add(const Record& buffer) {
    std::vector<int64_t> shape;
    for (const int64_t length : member<ffi::Array<int64_t>>(buffer, "shape")) {
      shape.push_back(length);
    }
    const auto number = [&](const char* name) { return member<double>(buffer, name); };
    const std::string& name = names_.emplace_back(member<std::string>(buffer, "name"));
    const DType dtype = parse_dtype(member<std::string>(buffer, "dtype")).value();
    TensorSpec spec{dense_tensor(nullptr, dtype, shape), [](const FillContext& /*context*/) {}};
    const bool is_output = buffer.count("absolute") > 0;
    if (is_output) {
      spec.tolerance = {number("absolute"),
                        number("relative"),
                        false,
                        {number("share"), number("row_error"), number("element_error")}};
    }
    op_.tensors.push_back({name, is_output ? Role::kOutput : Role::kInput});
    problem_.tensors.push_back(std::move(spec));
  }

  [[nodiscard]] ffi::Array<ffi::Tensor> shared(std::span<const Tensor> tensors) const {
    ffi::Array<ffi::Tensor> views;
    for (const Tensor& tensor : tensors) {
      if (tensor.present()) views.push_back(exported(tensor, where_));
    }
    return views;
  }

  void fill(const FillContext& context) {
    if (!std::exchange(is_bound_, true)) ask("bind", shared(context.call.tensors));
    ask("fill", static_cast<int64_t>(context.seed >> 1));
  }

  Run measure_once(const Request& request, Device& device, Witness& witness, SpotChecks checks) {
    is_bound_ = false;
    const BackendFactory factory = [&](const BackendChoice& /*choice*/,
                                       const BackendContext& /*context*/) {
      return std::make_unique<Entrant>(trial_);
    };
    return measure(op_, request, device, factory, witness, checks).front();
  }

  Record trial_;
  DLDevice where_;
  std::deque<std::string> names_;  // the Operator only views them
  Operator op_;
  Problem problem_;
  bool is_bound_ = false;
};

// The request's one backend is the solution, and its axis "job" comes from the planner.
void serve_eval(const std::string& device_name, const ffi::Function& open_trial) {
  const Measurer measurer = [&](const Request& request, Device& device, Witness& witness) {
    if (!request.settled.empty()) return request.settled;  // it took the last worker down
    const Executor executor = device.executor();
    const DLDevice where =
        executor.on_gpu ? DLDevice{kDLCUDA, current_card().ordinal} : DLDevice{kDLCPU, 0};
    Impatient impatient(witness);
    impatient.turn_starts({}, true);
    const ffi::Any trial = call_or<InputError>(open_trial, request.axes.text("job"),
                                               executor.on_gpu ? where.device_id : -1,
                                               reinterpret_cast<int64_t>(executor.stream));
    return std::vector{Hearing(trial.cast<Record>(), where).judge(request, device, impatient)};
  };
  for_python([&] { serve_requests(device_name, measurer); });
}

}  // namespace

TVM_FFI_DLL_EXPORT_TYPED_FUNC(serve_eval, serve_eval);

}  // namespace warpmark::python
