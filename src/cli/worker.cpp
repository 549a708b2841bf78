#include "cli/worker.hpp"

#include <algorithm>
#include <cstdlib>

#include "bench/process.hpp"
#include "bench/worker.hpp"
#include "cli/command.hpp"

namespace warpmark {
namespace {

namespace fs = std::filesystem;

// Another copy of the package would measure other kernels, so only the one built with this program
// will do. In a wheel the program lies inside it; in a build folder, beside python/.
std::optional<fs::path> own_package() {
  const fs::path folder = fs::read_symlink("/proc/self/exe").parent_path();
  for (const fs::path& package : {folder, folder / "python/warpmark"}) {
    if (fs::exists(package / "_call_names.py")) return package;
  }
  return std::nullopt;
}

// The first line replaces the working folder, which could shadow a package.
constexpr const char* kStartModule =
    R"(import importlib, sys; sys.path[:] = [sys.argv[1], *filter(None, sys.path)]
importlib.import_module(sys.argv[2]).main(*sys.argv[3:]))";
constexpr const char* kFindBinding =
    "import importlib.util; raise SystemExit(importlib.util.find_spec('tvm_ffi') is None)";

}  // namespace

std::vector<std::string> native_worker(const std::string& device) {
  return {"/proc/self/exe", "worker", "--device=" + device};
}

std::vector<std::string> worker_for(const BenchPlan& plan) {
  const std::string device = plan.flags.text("device", "auto");
  const bool wanted = std::ranges::any_of(plan.cases, [](const PlannedCase& planned) {
    return std::ranges::any_of(planned.request.backends, needs_python);
  });
  if (!wanted) return native_worker(device);
  return python_command("warpmark._worker", device).value_or(native_worker(device));
}

std::optional<std::vector<std::string>> python_command(const std::string& module,
                                                       const std::string& argument) {
  const char* chosen = std::getenv("WARPMARK_PYTHON");
  const std::string python = chosen != nullptr ? chosen : "python3";
  if (chosen != nullptr && !find_program(python)) {
    throw InputError("WARPMARK_PYTHON names no program: " + python);
  }
  const std::optional<fs::path> package = own_package();
  if (!package || !find_program(python) ||
      Process({python, "-c", kFindBinding}, {}, false).wait() != 0) {
    return std::nullopt;
  }
  return {{python, "-c", kStartModule, package->parent_path(), module, argument}};
}

int worker_command(Arguments arguments) {
  const Flags flags = parse_flags({"warpmark worker",
                                   "Run cases for `warpmark bench`.",
                                   {{"device", FlagKind::kValue, "where"}}},
                                  arguments);
  serve_as_worker(flags.text("device", "auto"), make_native_backend);
  return kExitFine;
}

}  // namespace warpmark
