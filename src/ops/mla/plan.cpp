// The thresholds are where two choices took equally long on an H100 SXM.
#include "ops/mla/plan.hpp"

#include <algorithm>
#include <bit>
#include <cmath>

#include "gpu/attention/queue_schedule.hpp"

namespace warpmark::mla {
namespace {

int64_t keys_each(const Shape& shape) {
  return shape.most_keys / shape.requests;
}

int narrow_tiles(const Shape& shape, int block_heads = NarrowTiling::kTileRows) {
  return shape.tokens * ceil_div(shape.heads, block_heads);
}

// The narrow kernel starts sooner and spreads over more SMs, but reads the keys again for every
// token and every 16 heads.
bool prefers_narrow(const Shape& shape, const Card& card) {
  constexpr double kItemKeys = 40;  // as costly as starting and finishing a tile
  constexpr double kKeysPerSm = 280;
  constexpr double kWorstSkew = 8;
  const bool one_row_block = shape.heads <= NarrowTiling::kTileRows;
  if (shape.batch_invariant) return shape.decode && one_row_block;
  if (one_row_block && shape.tokens <= shape.requests) return true;

  const double tiles = narrow_tiles(shape);
  const double budget = kKeysPerSm * card.sm_count;
  const double visible_keys =
      static_cast<double>(keys_each(shape)) - 0.5 * shape.tokens / shape.requests;
  const double skewed_keys =
      shape.decode ? 0 : tiles * static_cast<double>(shape.most_request_keys);
  return tiles * (std::max(visible_keys, 0.0) + kItemKeys) <= budget &&
         skewed_keys <= kWorstSkew * budget;
}

// A cluster lies in one group of SMs, which gets under a quarter of the card's bandwidth. Returns
// how many CTAs should share each tile across the card instead, or 0.
int choose_posters(const Shape& shape, const Card& card) {
  constexpr int64_t kLeastKeys = 400;
  const int tiles = narrow_tiles(shape);
  if (shape.batch_invariant || tiles > kMostPostedTiles || keys_each(shape) < kLeastKeys) return 0;
  const int room = std::min(card.sm_count / tiles - kCollectors, kMostPosters);
  // A poster more shortens the keys' steps, and lengthens the collecting.
  const auto balanced = static_cast<int>(std::sqrt(0.6 * static_cast<double>(keys_each(shape))));
  const auto one_step = static_cast<int>(
      std::min<int64_t>(ceil_div<int64_t>(keys_each(shape), NarrowTiling::kStepKeys), 32));
  return room < kLargestCluster ? 0 : std::min(std::max(balanced, one_step), room);
}

// The largest that leaves every tile a cluster and every CTA enough keys.
int choose_cluster_size(const Shape& shape, const ClusterCapacity& capacity) {
  constexpr int64_t kInvariantSize = 8;
  constexpr int64_t kLeastKeys = 72;
  constexpr int64_t kLeastKeysPerCta = 12;
  // With more, load must be even over the groups of SMs, which takes a power of two.
  constexpr int64_t kMostUnevenKeys = 450;
  const int64_t useful = keys_each(shape) < kLeastKeys ? 1 : keys_each(shape) / kLeastKeysPerCta;
  int size = static_cast<int>(
      std::min<int64_t>(shape.batch_invariant ? kInvariantSize : useful, kLargestCluster));
  const int clusters = shape.batch_invariant ? 1 : narrow_tiles(shape);
  while (size > 1 && capacity[size] < clusters) --size;
  const bool needs_even = size > 4 && keys_each(shape) > kMostUnevenKeys && !shape.batch_invariant;
  return needs_even ? static_cast<int>(std::bit_floor<unsigned>(size)) : size;
}

// An SM stores 32 bytes a clock, so idle SMs take over some of the heads, though all read the keys.
int choose_block_heads(const Shape& shape, int clusters, int cluster_size) {
  constexpr int64_t kMostKeysPerCta = 120;
  int heads = NarrowTiling::kTileRows;
  if (shape.batch_invariant || keys_each(shape) > kMostKeysPerCta * cluster_size) return heads;
  while (heads > 4 && narrow_tiles(shape, heads / 2) <= clusters) heads /= 2;
  return heads;
}

// Whether some lengths that fit the buffers have rows long enough to split.
template <class Tiling>
bool may_split(const Shape& shape, const gpu::SplitRule& rule, int64_t keys) {
  return !shape.batch_invariant &&
         keys > int64_t{rule.least_share + rule.merge_steps} * Tiling::kStepKeys;
}

double entries_of(const Shape& shape) {
  return static_cast<double>(shape.most_keys) / shape.page_size;
}

int guessed_keys(const Shape& shape, int64_t ctas) {
  return static_cast<int>(
      std::min<int64_t>(ceil_div(shape.most_keys, ctas), gpu::kMostGuessedKeys));
}

// Teams start from the last tile down. The tiles of a lone token all read the same keys.
gpu::LikelyEntries narrow_entries(const Shape& shape, const Plan& plan) {
  const int tiles = narrow_tiles(shape, plan.block_heads);
  const double per_token = entries_of(shape) / shape.tokens;
  return {.first = entries_of(shape) - per_token,
          .per_x = per_token / plan.team_size,
          .per_y = -(entries_of(shape) - per_token) / std::max(tiles - 1, 1),
          .keys = guessed_keys(shape, int64_t{shape.tokens} * plan.team_size)};
}

Plan narrow_plan(const Shape& shape, const Card& card, const ClusterCapacity& capacity) {
  Plan plan{.kernel = Kernel::kNarrow};
  const int posters = choose_posters(shape, card);
  if (posters > 0) {
    plan.team = Team::kCard;
    plan.team_size = posters;
    plan.split.workers = gpu::FastDivisor(narrow_tiles(shape));
  } else {
    const int size = choose_cluster_size(shape, capacity);
    const int clusters = std::min(capacity[size], kMostCtas / size);
    plan.team = size > 1 ? Team::kCluster : Team::kAlone;
    plan.team_size = size;
    plan.block_heads = choose_block_heads(shape, clusters, size);
    plan.split = {.saturating_workers = clusters / 2 + 1,
                  .item_steps = size,
                  .least_share = std::max(size, 4),
                  .merge_steps = std::min(8 * size, 56)};
    plan.split.enabled = may_split<NarrowTiling>(shape, plan.split, shape.most_request_keys);
    const int tiles = narrow_tiles(shape, plan.block_heads);
    plan.split.workers =
        gpu::FastDivisor(plan.split.enabled ? clusters : std::min(clusters, tiles));
  }
  plan.token_rows = ceil_div(shape.heads, plan.block_heads) * NarrowTiling::kTileRows;
  plan.likely = narrow_entries(shape, plan);
  return plan;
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

  // One request's tiles are in order anyway, and no band holds more keys than there are.
  using Queue = gpu::QueueSchedule<WideTiling>;
  int band = shape.requests == 1 ? Queue::kBands - 1 : 0;
  while (Queue::band_floor(band) >= shape.most_request_keys) ++band;
  // Fetching keys early pays only if that takes them all.
  const bool few_keys = shape.most_keys <= int64_t{gpu::kMostGuessedKeys} * workers;
  return {.kernel = Kernel::kWide,
          .token_rows = shape.heads,
          .split = split,
          .first_band = band,
          .stagger_clocks = 26,
          .likely = {.per_x = entries_of(shape) / workers,
                     .keys = few_keys ? guessed_keys(shape, workers) : 0,
                     .moves_window = false}};
}

}  // namespace

Plan make_plan(const Shape& shape, const Card& card, const ClusterCapacity& capacity) {
  return prefers_narrow(shape, card) ? narrow_plan(shape, card, capacity) : wide_plan(shape, card);
}

}  // namespace warpmark::mla
