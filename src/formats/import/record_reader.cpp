#include "formats/import/record_reader.hpp"

#include <fmt/format.h>
#include <zstd.h>

#include <cstring>
#include <fstream>

#include "run/manifest/names.hpp"
#include "run/manifest/parse.hpp"
#include "warpmark/error.hpp"

namespace warpmark::formats {

// A file's unpacked bytes, of which only the unread part is held.
class ByteStream {
 public:
  explicit ByteStream(const std::filesystem::path& path) : file_(path, std::ios::binary) {
    read_block();
    if (block_.starts_with("\x28\xB5\x2F\xFD")) unpacker_.reset(ZSTD_createDCtx());
  }

  // With its line ending. Empty at the end.
  std::string_view peek_line() {
    std::size_t end = unread().find('\n');
    for (std::size_t seen = unread().size(); end == std::string::npos && fill();) {
      end = unread().find('\n', std::exchange(seen, unread().size()));
    }
    return unread().substr(0, end == std::string::npos ? end : end + 1);
  }

  std::string_view peek_all() {
    while (fill()) {
    }
    return unread();
  }

  void skip(std::size_t bytes) { start_ += bytes; }

 private:
  static constexpr std::size_t kBlockBytes = 1 << 17;

  [[nodiscard]] std::string_view unread() const { return std::string_view(text_).substr(start_); }

  void read_block() {
    block_.resize(kBlockBytes);
    block_.resize(file_.read(block_.data(), kBlockBytes).gcount());
    if (!file_ && !file_.eof())
      throw InputError(fmt::format("cannot be read: {}", std::strerror(errno)));
    block_used_ = 0;
    packed_bytes_ += block_.size();
  }

  bool fill() {
    text_.erase(0, std::exchange(start_, 0));
    if (text_.size() > kMaxDocumentBytes)
      throw InputError("a document or line is over the limit of 64 MiB");
    if (block_used_ == block_.size()) read_block();
    if (unpacker_) return unpack();
    text_ += block_;
    block_used_ = block_.size();
    return !block_.empty();
  }

  bool unpack() {
    if (block_.empty() && !inside_frame_) return false;
    const std::size_t old_size = text_.size();
    text_.resize(old_size + kBlockBytes);
    ZSTD_inBuffer input{block_.data(), block_.size(), block_used_};
    ZSTD_outBuffer output{&text_[old_size], kBlockBytes, 0};
    const std::size_t status = ZSTD_decompressStream(unpacker_.get(), &output, &input);
    if (ZSTD_isError(status) != 0)
      throw InputError(fmt::format("damaged Zstandard data: {}", ZSTD_getErrorName(status)));
    if (block_.empty() && output.pos == 0 && status != 0)
      throw InputError("the Zstandard data is cut short");
    inside_frame_ = status != 0;
    block_used_ = input.pos;
    text_.resize(old_size + output.pos);
    unpacked_bytes_ += output.pos;
    if (unpacked_bytes_ > kMaxDocumentBytes + kMaxUnpackRatio * packed_bytes_) {
      throw InputError(fmt::format("it unpacks to over {} times its size", kMaxUnpackRatio));
    }
    return true;
  }

  std::ifstream file_;
  std::unique_ptr<ZSTD_DCtx, std::size_t (*)(ZSTD_DCtx*)> unpacker_{nullptr, ZSTD_freeDCtx};
  std::string block_;
  std::size_t block_used_ = 0;
  bool inside_frame_ = false;
  std::size_t packed_bytes_ = 0;
  std::size_t unpacked_bytes_ = 0;
  std::string text_;
  std::size_t start_ = 0;
};

namespace {

// Empty for a blank line or a comment. A BOM may be on any line, since files get concatenated.
std::string_view content_of(std::string_view line) {
  line = trimmed(line.substr(line.starts_with("\xEF\xBB\xBF") ? 3 : 0));
  return line.starts_with('#') || line == "\x1A" ? std::string_view() : line;
}

bool is_whole_object(std::string_view line) {
  try {
    return line.ends_with('}') && parse_strict_json(line).is_object();
  } catch (const InputError&) {
    return false;
  }
}

}  // namespace

RecordReader::RecordReader(const std::filesystem::path& path)
    : stream_(std::make_unique<ByteStream>(path)) {
  if (stream_->peek_line().find('\0') != std::string::npos)
    throw InputError("it is not UTF-8 text; save it as UTF-8");
  const std::string extension = lowercased(path.extension().string());
  for (std::string_view line; !(line = stream_->peek_line()).empty() && content_of(line).empty();
       ++line_) {
    if (extension == ".yaml" || extension == ".yml") break;
    stream_->skip(line.size());
  }
  const std::string_view first = content_of(stream_->peek_line());
  const bool is_json =
      extension != ".yaml" && extension != ".yml" && extension != ".csv" &&
      (first.starts_with('{') || first.starts_with('[') || extension.starts_with(".json"));
  // A first line that is a whole object makes this JSON Lines, whatever the file is called.
  if (is_json &&
      (first.empty() || (extension == ".jsonl" && first[0] != '[') || is_whole_object(first)))
    return;
  const std::string_view text = stream_->peek_all();
  if (is_json) {
    add_whole(parse_strict_json(text));
  } else if (extension == ".yaml" || extension == ".yml" ||
             text.find("apiVersion:") != std::string::npos) {
    for (Document& document : parse_strict_yaml(text)) add_whole(std::move(document));
  } else {
    plain_text_ = text;
  }
  stream_.reset();
}

RecordReader::~RecordReader() = default;

void RecordReader::add_whole(Document document) {
  if (!document.is_array()) document = array_of({std::move(document)});
  for (Document& item : document) ready_.push_back({std::move(item), 0, {}});
}

std::optional<Record> RecordReader::read_line() {
  for (std::string_view line; stream_ && !(line = stream_->peek_line()).empty();) {
    stream_->skip(line.size());
    ++line_;
    if (content_of(line).empty()) continue;
    try {
      return Record{parse_strict_json(content_of(line)), line_, {}};
    } catch (const InputError& error) {
      return Record{{}, line_, error.what()};
    }
  }
  return std::nullopt;
}

const Record* RecordReader::peek() {
  if (ready_.empty()) {
    if (auto record = read_line()) ready_.push_back(std::move(*record));
  }
  return ready_.empty() ? nullptr : &ready_.front();
}

std::optional<Record> RecordReader::take() {
  if (ready_.empty()) return read_line();
  std::optional<Record> record = std::move(ready_.front());
  ready_.pop_front();
  return record;
}

}  // namespace warpmark::formats
