#include <vector>

#include "core/card.hpp"
#include "core/cuda_check.hpp"

namespace warpmark {
namespace {

std::vector<Card> read_cards() {
  int count = 0;
  check_cuda(cudaGetDeviceCount(&count), "counting devices");
  std::vector<Card> cards;
  for (int ordinal = 0; ordinal < count; ++ordinal) {
    const auto read = [ordinal](cudaDeviceAttr attribute) {
      int value = 0;
      check_cuda(cudaDeviceGetAttribute(&value, attribute, ordinal), "reading a device attribute");
      return value;
    };
    cards.push_back({.compute_capability = 10 * read(cudaDevAttrComputeCapabilityMajor) +
                                           read(cudaDevAttrComputeCapabilityMinor),
                     .sm_count = read(cudaDevAttrMultiProcessorCount),
                     .threads_per_sm = read(cudaDevAttrMaxThreadsPerMultiProcessor),
                     .shared_bytes_per_block = read(cudaDevAttrMaxSharedMemoryPerBlockOptin),
                     .l2_bytes = read(cudaDevAttrL2CacheSize),
                     .ordinal = ordinal});
  }
  return cards;
}

}  // namespace

const Card& current_cuda_card() {
  static const std::vector<Card> cards = read_cards();
  int ordinal = 0;
  check_cuda(cudaGetDevice(&ordinal), "finding the current device");
  return cards.at(ordinal);
}

}  // namespace warpmark
