// Rows of GPU MODE's KernelBot data set, as the Hugging Face rows API gives them.
#pragma once

#include <map>
#include <string>

#include "formats/import/session.hpp"

namespace warpmark::formats {

class KernelBotReader {
 public:
  explicit KernelBotReader(Session& session) : session_(session) {}

  void read_boards(const Document& page);
  void read_submissions(const Document& page);
  // With --top, submissions wait until here, since a leader is known only from all of them.
  void finish();

 private:
  void add_submission(const Document& row);
  std::string board_of(const Document& row);

  Session& session_;
  std::map<std::string, std::string> board_names_;
  std::map<std::string, std::vector<Document>> waiting_;
};

}  // namespace warpmark::formats
