#include "ops/mla/plan.hpp"

#include <algorithm>
#include <cmath>

#include "gpu/attention/queue_schedule.hpp"

namespace warpmark::mla {
namespace {

constexpr int kInvariantCluster = 8;
constexpr int kLeastClusteredKeys = 72;
constexpr int64_t kMostRereadKeys = 120;
constexpr int kLeastKeysPerCta = 12;
constexpr double kNarrowItemKeys = 40;
constexpr double kNarrowKeysPerSm = 280;

int narrow_tiles(const Shape& shape, int block_heads = NarrowTiling::kTileRows) {
  return shape.tokens * ceil_div(shape.heads, block_heads);
}

// The narrow kernel starts sooner and spreads over more SMs, but reads the keys again for every
// token and every 16 heads.
Kernel choose_kernel(const Shape& shape, const Card& card) {
  const bool one_row_block = shape.heads <= NarrowTiling::kTileRows;
  if (shape.batch_invariant) return shape.decode && one_row_block ? Kernel::kNarrow : Kernel::kWide;
  if (one_row_block && shape.tokens <= shape.requests) return Kernel::kNarrow;

  const double tiles = narrow_tiles(shape);
  const double budget = kNarrowKeysPerSm * card.sm_count;
  const double keys_each = static_cast<double>(shape.most_keys) / shape.requests;
  const double tokens_each = static_cast<double>(shape.tokens) / shape.requests;
  const double even_keys = tiles * (std::max(keys_each - tokens_each / 2, 0.0) + kNarrowItemKeys);
  const double skewed_keys =
      shape.decode ? 0 : tiles * static_cast<double>(shape.most_request_keys);
  return even_keys <= budget && skewed_keys <= 8 * budget ? Kernel::kNarrow : Kernel::kWide;
}

// The largest that leaves every tile a cluster and every CTA enough keys.
int choose_cluster_size(const Shape& shape, const ClusterCapacity& capacity) {
  const int64_t keys_each = shape.most_keys / shape.requests;
  const int64_t useful = keys_each < kLeastClusteredKeys ? 1 : keys_each / kLeastKeysPerCta;
  int size = shape.batch_invariant
                 ? kInvariantCluster
                 : static_cast<int>(std::clamp<int64_t>(useful, 1, kLargestCluster));
  const int clusters = shape.batch_invariant ? 1 : narrow_tiles(shape);
  while (size > 1 && capacity[size] < clusters) --size;
  return size;
}

// Whether some lengths that fit the buffers have rows long enough to split.
template <class Tiling>
bool may_split(const Shape& shape, const gpu::SplitRule& rule, int64_t keys) {
  return !shape.batch_invariant &&
         keys > int64_t{rule.least_share + rule.merge_steps} * Tiling::kStepKeys;
}

Guess guess_for(const Shape& shape, int ctas) {
  const double keys_each = static_cast<double>(shape.most_keys) / ctas;
  return {.entries_each = static_cast<float>(keys_each / shape.page_size),
          .keys = static_cast<int>(std::min<double>(std::ceil(keys_each), kMostGuessedKeys))};
}

// An SM stores 32 bytes a clock, so idle SMs take over some of the heads, though all read the keys.
int choose_block_heads(const Shape& shape, int clusters, int cluster_size) {
  const bool few_keys = shape.most_keys / shape.requests <= kMostRereadKeys * cluster_size;
  int heads = NarrowTiling::kTileRows;
  while (few_keys && !shape.batch_invariant && heads > 4 &&
         narrow_tiles(shape, heads / 2) <= clusters)
    heads /= 2;
  return heads;
}

Plan narrow_plan(const Shape& shape, const ClusterCapacity& capacity) {
  const int size = choose_cluster_size(shape, capacity);
  const int clusters = std::min(capacity[size], kMostCtas / size);
  const int block_heads = choose_block_heads(shape, clusters, size);
  const int tiles = narrow_tiles(shape, block_heads);
  gpu::SplitRule split{.saturating_workers = clusters / 2 + 1,
                       .item_steps = size,
                       .least_share = std::max(size, 4),
                       .merge_steps = std::min(8 * size, 44)};
  split.enabled = may_split<NarrowTiling>(shape, split, shape.most_request_keys);
  split.workers = gpu::FastDivisor(split.enabled ? clusters : std::min(clusters, tiles));
  const int token_tiles = tiles / shape.tokens;
  return {.kernel = Kernel::kNarrow,
          .token_rows = token_tiles * NarrowTiling::kTileRows,
          .block_heads = block_heads,
          .cluster_size = size,
          .split = split,
          .guess = guess_for(shape, shape.tokens * size)};
}

Plan wide_plan(const Shape& shape, const Card& card) {
  const int64_t rows = int64_t{shape.tokens} * shape.heads;
  const bool several_tiles = rows > int64_t{shape.requests} * WideTiling::kTileRows;
  gpu::SplitRule split{.has_queue = true,
                       .gang = several_tiles && card.sm_count > 1 ? 2 : 1,
                       .item_steps = 1,
                       .least_share = 4,
                       .merge_steps = 4};
  // Fresh prompts are never split, and spare the call its second kernel.
  const int64_t cached_keys = std::min(shape.most_request_keys, shape.most_keys - shape.tokens);
  split.enabled = may_split<WideTiling>(shape, split, cached_keys);
  int workers = std::min(card.sm_count, kMostCtas) / split.gang * split.gang;
  const int64_t most_tiles = rows / WideTiling::kTileRows + shape.requests;
  if (!split.enabled && most_tiles < workers) workers = static_cast<int>(most_tiles);
  split.workers = gpu::FastDivisor(workers);

  // Order does not matter if every tile has a worker, and no band can hold more keys than there
  // are.
  using Queue = gpu::QueueSchedule<WideTiling>;
  int band = most_tiles <= workers ? Queue::kBands - 1 : 0;
  while (Queue::band_floor(band) >= shape.most_request_keys) ++band;
  Guess guess = guess_for(shape, workers);
  if (guess.keys == kMostGuessedKeys) guess.keys = 0;
  return {.kernel = Kernel::kWide,
          .token_rows = shape.heads,
          .split = split,
          .first_band = band,
          .guess = guess};
}

}  // namespace

Plan make_plan(const Shape& shape, const Card& card, const ClusterCapacity& capacity) {
  return choose_kernel(shape, card) == Kernel::kNarrow ? narrow_plan(shape, capacity)
                                                       : wide_plan(shape, card);
}

}  // namespace warpmark::mla
