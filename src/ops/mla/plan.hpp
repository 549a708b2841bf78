// Chooses an MLA kernel and its grid from shapes alone. The lengths are in device memory, so a plan
// is right for all that fit the buffers, and the kernels do the balancing.
#pragma once

#include <array>
#include <cstdint>

#include "core/card.hpp"
#include "gpu/attention/split_schedule.hpp"
#include "ops/mla/params.hpp"

namespace warpmark::mla {

struct Shape {
  int requests = 1;
  int tokens = 1;
  int heads = 16;
  int page_size = 1;
  int64_t most_keys = 0;          // that the page lists can name, over all requests
  int64_t most_request_keys = 0;  // and for any one
  bool decode = false;            // called as mla_decode
  bool batch_invariant = false;
};

// How many clusters of the narrow kernel the card holds at once, by cluster size. Sizes that
// the kernel lacks have 0.
using ClusterCapacity = std::array<int, kLargestCluster + 1>;

enum class Kernel { kNarrow, kWide };

struct Plan {
  Kernel kernel = Kernel::kNarrow;
  int token_rows = 16;
  int block_heads = 16;
  Team team = Team::kAlone;
  int team_size = 1;
  gpu::SplitRule split;
  int first_band = 0;
  int stagger_clocks = 0;
  gpu::LikelyEntries likely;
};

Plan make_plan(const Shape& shape, const Card& card, const ClusterCapacity& capacity);

}  // namespace warpmark::mla
