// Who signs a note or a correction made from the command line.
#pragma once

#include <string>

#include "cli/command.hpp"

namespace warpmark {

Flag author_flag();
std::string author_of(const Flags& flags);

}  // namespace warpmark
