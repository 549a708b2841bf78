// Saved replies of the SOL-ExecBench leaderboard's API. Each function takes a reply's `data`.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "formats/import/session.hpp"

namespace warpmark::formats {

class SolLeaderboardReader {
 public:
  explicit SolLeaderboardReader(Session& session) : session_(session) {}

  void read_kernel_list(const Document& data);
  void read_kernel(const Document& data);
  void read_submissions(const Document& data);

 private:
  void read_submission(const Document& submission);
  [[nodiscard]] std::optional<Manifest> suite_of(const std::string& kernel) const;
  std::optional<double> light_speed_of(const std::string& kernel);

  Session& session_;
  std::map<std::string, std::vector<std::string>> tags_;
  std::map<std::string, double> light_speed_ms_;  // The smallest among a kernel's workloads.
};

// A published leaderboard run cites an implementation that its file leaves out. All of it follows
// from the run, so this adds it if it is missing.
void restore_sol_implementation(Session& session, const Manifest& run);

}  // namespace warpmark::formats
