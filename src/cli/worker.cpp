#include "cli/worker.hpp"

#include "bench/worker.hpp"
#include "cli/command.hpp"

namespace warpmark {

std::vector<std::string> native_worker(const std::string& device) {
  return {"/proc/self/exe", "worker", "--device=" + device};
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
