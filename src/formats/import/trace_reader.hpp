// The folders of SOL-ExecBench and FlashInfer-Bench: definitions, workloads, solutions and traces.
#pragma once

#include <map>
#include <optional>
#include <string>

#include "formats/import/session.hpp"

namespace warpmark::formats {

class TraceReader {
 public:
  explicit TraceReader(Session& session) : session_(session) {}

  // The Hugging Face listing that comes with a copy of the flashinfer-trace data set.
  void read_dataset_info(const Document& info);
  void read_definition(const Document& definition);
  // A bare line, which belongs to the definition in its folder.
  void read_workload(const Document& workload);
  void read_solution(const Document& solution);
  void read_trace(const Document& trace);

 private:
  // From this import if it is there, else from the index.
  const Manifest& operation_named(const std::string& name);
  const Manifest& solution_named(const Manifest& operation, const std::string& name);
  std::string add_case(const Manifest& operation, const Document& workload);
  // The data set's commit, if the current file is part of it.
  [[nodiscard]] std::string dataset_commit() const;

  Session& session_;
  std::map<std::string, Manifest> operations_;
  std::map<std::pair<std::string, std::string>, Manifest> solutions_;
  std::map<std::filesystem::path, std::set<std::string>> definitions_by_folder_;
  std::map<std::filesystem::path, std::string> commits_by_folder_;
};

}  // namespace warpmark::formats
