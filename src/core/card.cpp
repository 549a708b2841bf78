#include "core/card.hpp"

#include <string>

#include "core/build_config.hpp"
#include "warpmark/error.hpp"

namespace warpmark {

const Card& current_cuda_card();

const Card& current_card() {
  if constexpr (kBuiltWithCuda) return current_cuda_card();
  throw Unsupported("this build has no tuned kernels: install the CUDA toolkit and run `make`");
}

void require_card(const Card& card, std::string_view kernel, int lowest, int highest) {
  if (card.compute_capability >= lowest && card.compute_capability <= highest) return;
  throw Unsupported(std::string(kernel) + " needs sm_" + std::to_string(lowest) +
                    (highest > lowest ? " or later" : "") + ", and this card is sm_" +
                    std::to_string(card.compute_capability));
}

}  // namespace warpmark
