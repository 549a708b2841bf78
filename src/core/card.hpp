#pragma once

#include <cstdint>
#include <string_view>

namespace warpmark {

// What a plan may know of a GPU. The defaults describe an H100 SXM, for tests.
struct Card {
  int compute_capability = 90;  // 10 * major + minor
  int sm_count = 132;
  int threads_per_sm = 2048;
  int shared_bytes_per_block = 232448;  // with the opt-in
  int64_t l2_bytes = int64_t{50} << 20;
  int ordinal = 0;
};

// The calling thread's CUDA device. Throws Unsupported in a build without CUDA.
const Card& current_card();

// Throws Unsupported unless the compute capability lies in [lowest, highest].
void require_card(const Card& card, std::string_view kernel, int lowest, int highest = INT32_MAX);

}  // namespace warpmark
