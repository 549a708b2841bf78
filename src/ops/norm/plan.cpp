#include "ops/norm/plan.hpp"

#include <algorithm>
#include <bit>
#include <cstdlib>

#include "core/host_device.hpp"

namespace warpmark::norm {
namespace {

constexpr int kWarp = 32;
constexpr int kNarrowBlockThreads = 128;
constexpr int kMaxBlockDepth = 64;  // CUDA's limit on blockDim.z

// One pack a thread gives the shortest path while all threads are resident at once. Past that,
// more packs a thread keep more bytes in flight.
int wide_packs_per_thread(const Shape& shape, int64_t packs, const Card& card) {
  const int64_t resident = int64_t{card.sm_count} * card.threads_per_sm;
  const bool few_rows =
      !shape.batch_invariant && shape.tokens * shape.heads <= resident / packs / 2;
  int held = few_rows ? 1 : 2;
  if (const char* forced = std::getenv("NORM_HELD")) held = std::atoi(forced);
  while (held < kMaxHeldWidePacks && packs > int64_t{held} * kMaxThreads) held *= 2;
  return held;
}

}  // namespace

Plan make_plan(const Shape& shape, const Card& card) {
  Plan plan;
  plan.pack = shape.aligned && shape.width % kWidePack == 0 ? kWidePack : 1;
  const int64_t packs = shape.width / plan.pack;
  plan.held = plan.pack == 1 ? kHeldSingles : wide_packs_per_thread(shape, packs, card);

  const int64_t wanted = ceil_div<int64_t>(packs, plan.held);
  plan.streamed = wanted > kMaxThreads;
  const int threads = static_cast<int>(std::min<int64_t>(wanted, kMaxThreads));
  if (threads > kWarp) {
    plan.threads_per_row = round_up(threads, kWarp);
    return plan;
  }

  // Narrow rows share a block, and a warp too.
  plan.threads_per_row = static_cast<int>(std::bit_ceil(static_cast<unsigned>(threads)));
  int block_threads = kNarrowBlockThreads;
  if (const char* forced = std::getenv("NORM_BLOCK")) block_threads = std::atoi(forced);
  const int rows = std::min(block_threads / plan.threads_per_row, kMaxBlockDepth);
  plan.heads_per_block =
      static_cast<int>(std::min<uint64_t>(std::bit_ceil(static_cast<uint64_t>(shape.heads)), rows));
  plan.tokens_per_block = rows / plan.heads_per_block;
  return plan;
}

}  // namespace warpmark::norm
