#include "ops/norm/plan.hpp"

#include <algorithm>
#include <bit>
#include <cstdlib>

#include "core/host_device.hpp"

namespace warpmark::norm {
namespace {

constexpr int kWarp = 32;
constexpr int kMaxBlockDepth = 64;  // CUDA's limit on blockDim.z

// An H100 starts about one block a nanosecond, which smaller blocks cannot turn into bandwidth.
constexpr int kSmallestBlock = 128;

// On an H100 twins save 0.05 µs at width 4096 up to 170 rows.
bool twins_pay(const Shape& shape, const Plan& plan, const Card& card) {
  if (const char* forced = std::getenv("NORM_TWINS"))
    return !shape.writes_inputs && *forced == '1' && plan.threads_per_row >= 96;
  return !shape.writes_inputs && plan.threads_per_row >= kSmallestBlock &&
         shape.tokens * shape.heads <= card.sm_count / 2;
}

}  // namespace

Plan make_plan(const Shape& shape, const Card& card) {
  Plan plan;
  if (!shape.aligned || shape.width % kWidePack != 0) plan = {.pack = 1, .held = kHeldSingles};
  const int64_t packs = shape.width / plan.pack;
  const int64_t threads = round_up<int64_t>(ceil_div<int64_t>(packs, plan.held), kWarp);
  plan.threads_per_row = static_cast<int>(std::min<int64_t>(threads, kMaxThreads));

  if (threads > kMaxThreads) plan.reach = Reach::kStreamed;
  if (threads > kMaxThreads || plan.pack == 1) return plan;

  plan.twins = twins_pay(shape, plan, card);
  if (threads <= kWarp * kFewWarpsLimit)
    plan.reach = threads == kWarp ? Reach::kWarp : Reach::kFewWarps;
  if (packs <= kWarp) {
    plan.held = 1;
    plan.threads_per_row = static_cast<int>(std::bit_ceil(static_cast<uint64_t>(packs)));
  }
  const int rows = std::clamp(kSmallestBlock / plan.threads_per_row, 1, kMaxBlockDepth);
  plan.heads_per_block =
      static_cast<int>(std::min<uint64_t>(std::bit_ceil(static_cast<uint64_t>(shape.heads)), rows));
  plan.tokens_per_block = rows / plan.heads_per_block;
  return plan;
}

}  // namespace warpmark::norm
