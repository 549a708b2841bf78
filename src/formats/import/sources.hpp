// The places that results come from, and the terms that they come under.
#pragma once

#include <string_view>

#include "run/manifest/document.hpp"

namespace warpmark::formats {

inline constexpr std::string_view kSolSource = "sol-execbench";
inline constexpr std::string_view kSolTraceSource = "sol-execbench-trace";
inline constexpr std::string_view kFlashInferBenchSource = "flashinfer-bench";
inline constexpr std::string_view kKernelBotSource = "gpumode-kernelbot";
inline constexpr std::string_view kFlashInferCsvSource = "flashinfer-csv";
inline constexpr std::string_view kBenchLinesSource = "warpmark-results";

// A row of the catalog's `sources` table. An unknown slug is its own name.
Document describe_source(std::string_view slug);

}  // namespace warpmark::formats
