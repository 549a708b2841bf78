#include "ops/norm/plan.hpp"

#include <algorithm>
#include <bit>

#include "core/host_device.hpp"

namespace warpmark::norm {
namespace {

constexpr int kWarp = 32;
constexpr int kMaxBlockDepth = 64;  // CUDA's limit on blockDim.z

// An H100 starts about one block a nanosecond, which smaller blocks cannot turn into bandwidth.
constexpr int kSmallestBlock = 128;

// On an H100 with one row, twins save 0.1 µs at width 4096 and 0.25 at 7168. A cluster is as quick
// at 7168, and saves 0.9 at 16384, where its smaller blocks also suit a crowd.
Split split_for(const Shape& shape, int threads, const Card& card) {
  const int64_t rows = shape.tokens * shape.heads;
  const bool has_clusters = card.compute_capability == 90;
  if (has_clusters && threads > kMaxThreads / 2) return Split::kCluster;
  if (!shape.writes_inputs) {
    return threads >= kSmallestBlock && rows <= card.sm_count / 2 ? Split::kTwins : Split::kNone;
  }
  const bool fits = threads > kWarp * kFewWarpsLimit && rows <= card.sm_count / kClusterBlocks;
  return has_clusters && fits ? Split::kCluster : Split::kNone;
}

int held_packs(const Shape& shape, const Card& card) {
  const int64_t packs = shape.width / kWidePack;
  if (packs <= kWarp) return 1;
  // With one input, a few large blocks on an SM keep too few bytes in flight: two packs a thread
  // take 10% longer than four at width 7168 on an H100, and 35% longer at 12288.
  const bool starves = !shape.has_residual && packs > kHeldPacks * kWarp * kFewWarpsLimit &&
                       shape.tokens * shape.heads > 2 * card.sm_count && !shape.batch_invariant;
  return starves ? kMostHeldPacks : kHeldPacks;
}

// Narrow rows share a block, and a warp too.
void share_blocks(const Shape& shape, const Card& card, Plan& plan) {
  const bool crowd =
      plan.reach == Reach::kWarp && shape.tokens * shape.heads * plan.threads_per_row >
                                        int64_t{card.sm_count} * card.threads_per_sm;
  const int block = crowd ? 2 * kSmallestBlock : kSmallestBlock;
  const int rows = std::clamp(block / plan.threads_per_row, 1, kMaxBlockDepth);
  plan.heads_per_block =
      static_cast<int>(std::min<uint64_t>(std::bit_ceil(static_cast<uint64_t>(shape.heads)), rows));
  plan.tokens_per_block = rows / plan.heads_per_block;
}

}  // namespace

Plan make_plan(const Shape& shape, const Card& card) {
  Plan plan{.pack = 1, .held = kHeldSingles};
  if (shape.aligned && shape.width % kWidePack == 0) plan = {.held = held_packs(shape, card)};
  const int64_t packs = shape.width / plan.pack;
  const int64_t threads = round_up<int64_t>(ceil_div<int64_t>(packs, plan.held), kWarp);
  plan.threads_per_row = static_cast<int>(std::min<int64_t>(threads, kMaxThreads));
  if (threads > kMaxThreads) plan.reach = Reach::kStreamed;
  if (plan.held > kHeldPacks || threads > kMaxThreads) return plan;

  if (threads <= kWarp * kFewWarpsLimit)
    plan.reach = threads == kWarp ? Reach::kWarp : Reach::kFewWarps;
  if (plan.held == 1)
    plan.threads_per_row = static_cast<int>(std::bit_ceil(static_cast<uint64_t>(packs)));
  plan.split = split_for(shape, plan.threads_per_row, card);
  if (plan.split == Split::kCluster) {
    plan.threads_per_row = round_up(plan.threads_per_row, kClusterBlocks * kWarp);
  }
  share_blocks(shape, card, plan);
  return plan;
}

}  // namespace warpmark::norm
