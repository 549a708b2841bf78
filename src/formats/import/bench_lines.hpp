// warpmark's own Runs, in the form that `bench --json` prints. Recording goes through here too, so
// a run has the same digest whether it was recorded or imported.
#pragma once

#include <optional>
#include <string>

#include "formats/import/session.hpp"

namespace warpmark::formats {

// Gives the run's digest, or nothing for a case that did not run. The line itself is stored as the
// run's raw samples, or for a failed run as its log.
std::optional<std::string> add_bench_line(Session& session, const Document& line,
                                          const std::string& origin,
                                          const std::string& kernel_text = {});

}  // namespace warpmark::formats
