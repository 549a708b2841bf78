#pragma once

#include <string>
#include <vector>

#include "cli/command.hpp"
#include "run/run.hpp"

namespace warpmark {

// `source` is a result file, or the comma-separated ids of runs in the index that `flags` names.
// Throws InputError.
std::vector<Run> runs_from(const std::string& source, const Flags& flags);

// Throws InputError if `output` is one of `inputs`, or the index.
void refuse_to_overwrite(const std::string& output, std::vector<std::string> inputs,
                         const Flags& flags);

}  // namespace warpmark
