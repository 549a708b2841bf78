#pragma once

#include <string>

#include "run/run.hpp"

// FlashInfer's CSV, with our columns after its own. Each string is a whole line.
namespace warpmark {

// Flags that have a column but no bearing on a Run.
struct EchoedFlags {
  bool allow_output_mismatch = false;
  bool generate_repro_command = false;
};

std::string csv_header();
std::string csv_row(const Run& run, const EchoedFlags& flags);

}  // namespace warpmark
