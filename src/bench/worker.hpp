#pragma once

#include <string>

#include "bench/backend.hpp"

// A worker reads Requests from the socket at kWorkerSocket. It answers each with any number of
//   {"case": Run}, {"turn": backend, "version", "digest", "limited"} and {"turn": null}
// and then one of
//   {"runs": [Run]}, {"rejected": why} (a bad case), {"no_device": why} or {"lost": why}.
// After the last two it exits.
namespace warpmark {

inline constexpr int kWorkerSocket = 3;

class Witness;
using Measurer = std::function<std::vector<Run>(const Request&, Device&, Witness&)>;

// Both serve until the supervisor hangs up or dies.
void serve_requests(const std::string& device_name, const Measurer& measurer);
void serve_as_worker(const std::string& device_name, const BackendFactory& factory);

}  // namespace warpmark
