// Reads a file as a series of documents: JSON, JSON Lines or YAML, Zstandard-compressed or not.
#pragma once

#include <cstdint>
#include <deque>
#include <filesystem>
#include <memory>
#include <optional>
#include <string>

#include "run/manifest/document.hpp"

namespace warpmark::formats {

// For a file that is read whole, and for one line of JSON Lines.
inline constexpr std::size_t kMaxDocumentBytes = std::size_t{64} << 20;
// Past kMaxDocumentBytes, compressed data may unpack to this many times its size.
inline constexpr std::size_t kMaxUnpackRatio = 200;

struct Record {
  Document document;
  std::int64_t line = 0;  // 0 where the file is not read by lines.
  std::string error;      // Why a line is not JSON.
};

class ByteStream;

// Throws InputError for a fault of the whole file.
class RecordReader {
 public:
  explicit RecordReader(const std::filesystem::path& path);
  ~RecordReader();

  // The file's text if it is none of these formats, in which case there are no records.
  [[nodiscard]] const std::string& plain_text() const { return plain_text_; }
  // The next record, which stays the next until it is taken. Null at the end.
  const Record* peek();
  std::optional<Record> take();

 private:
  std::optional<Record> read_line();
  void add_whole(Document document);

  std::unique_ptr<ByteStream> stream_;
  std::deque<Record> ready_;
  std::string plain_text_;
  std::int64_t line_ = 0;
};

}  // namespace warpmark::formats
