#pragma once

#include <string>
#include <vector>

#include "bench/request.hpp"
#include "cli/command.hpp"

// The flags that any case takes, whatever its routine.
namespace warpmark {

const std::vector<Flag>& case_flags();

// All of a Request but its routine and axes. Throws InputError.
Request request_from(const Flags& flags);

// About flags that are accepted and do nothing.
std::vector<std::string> case_flag_warnings(const Flags& flags);

// The arguments of `warpmark` that run this case again, from any folder.
std::vector<std::string> command_for(const Request& request, const Flags& flags);

}  // namespace warpmark
