// Which operations each word of a query matched, kept between the searches of one connection.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <utility>
#include <vector>

namespace warpmark::index {

class WordMemo {
 public:
  using Weights = std::vector<std::pair<std::int64_t, double>>;

  // Good until the next call. `generation` is the index's, in the snapshot that `look_up` reads.
  template <typename LookUp>
  const Weights& recall(const std::string& word, std::int64_t generation, const LookUp& look_up) {
    if (std::exchange(generation_, generation) != generation || bytes_ > kMaxBytes) {
      words_.clear();
      bytes_ = 0;
    }
    if (const auto known = words_.find(word); known != words_.end()) return known->second;
    const auto found = look_up();
    bytes_ += 128 + word.size() + found.size() * sizeof(Weights::value_type);
    return words_[word] = Weights(found.begin(), found.end());
  }

 private:
  static constexpr std::size_t kMaxBytes = 8 << 20;

  std::int64_t generation_ = -1;
  std::size_t bytes_ = 0;
  std::map<std::string, Weights> words_;
};

}  // namespace warpmark::index
