#pragma once

#include <string>
#include <vector>

namespace warpmark {

// One line of a FlashInfer test list: the flags of one case.
struct TestlistLine {
  std::string place;  // "FILE:LINE"
  std::vector<std::string> words;
  std::string error;  // set if the line cannot be split
};

// Throws InputError if the file cannot be read.
std::vector<TestlistLine> read_testlist(const std::string& path);

}  // namespace warpmark
