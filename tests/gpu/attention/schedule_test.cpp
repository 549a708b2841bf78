// Runs the kernels' schedulers on the host, worker by worker.
#include <gtest/gtest.h>

#include <algorithm>
#include <map>
#include <numeric>
#include <set>
#include <vector>

#include "gpu/attention/queue_schedule.hpp"
#include "gpu/attention/split_schedule.hpp"
#include "gpu/attention/token_schedule.hpp"
#include "support/property.hpp"

namespace warpmark::gpu {
namespace {

using Narrow = Tiling<16, 32>;
using Wide = Tiling<64, 48>;
using Work = std::vector<std::vector<WorkItem>>;  // by worker

int pick(int lowest, int highest) {
  return *rc::gen::resize(100, rc::gen::inRange(lowest, highest + 1));
}

struct Requests {
  std::vector<int32_t> query_offsets{0};
  std::vector<int32_t> key_offsets{0};

  void add(int tokens, int keys) {
    query_offsets.push_back(query_offsets.back() + tokens);
    key_offsets.push_back(key_offsets.back() + keys);
  }

  [[nodiscard]] Batch batch(int token_rows, bool causal = true) const {
    return {.query_offsets = query_offsets.data(),
            .requests = static_cast<int>(query_offsets.size()) - 1,
            .tokens = query_offsets.back() + 2,  // some that no request owns
            .causal = causal,
            .token_rows = FastDivisor(token_rows),
            .table = {.offsets = key_offsets.data()}};
  }
};

Requests any_requests() {
  Requests requests;
  for (int count = pick(1, 8); count > 0; --count)
    requests.add(pick(0, 1 << pick(0, 5)), pick(0, 1 << pick(0, 13)));
  return requests;
}

template <class Tiling>
void add_split_work(const Batch& batch, const SplitRule& rule, SplitSet set, Work& work) {
  for (int worker = 0; worker < rule.workers.value(); ++worker) {
    SplitSchedule<Tiling> schedule(batch, rule, set, worker);
    for (WorkItem item{}; schedule.next(batch, rule, worker, item);) work[worker].push_back(item);
  }
}

Work narrow_work(const Batch& batch, const SplitRule& rule) {
  Work work(rule.workers.value());
  const SplitSet set = choose_split_set<Narrow>(batch, rule);
  add_split_work<Narrow>(batch, rule, set, work);
  for (int worker = 0; set.empty() && worker < rule.workers.value(); ++worker) {
    TokenSchedule<Narrow> schedule(batch, worker, rule.workers.value());
    for (WorkItem item{}; schedule.next(batch, item);) work[worker].push_back(item);
  }
  return work;
}

template <class Tiling>
int steps_of(const std::vector<WorkItem>& items) {
  return std::accumulate(items.begin(), items.end(), 0, [](int sum, const WorkItem& item) {
    return sum + Tiling::steps(item) + 1;
  });
}

// Each ticket goes to the worker with the least to do.
Work wide_work(const Batch& batch, const SplitRule& rule, int first_band) {
  Work work(rule.workers.value());
  const SplitSet set = choose_split_set<Wide>(batch, rule);
  add_split_work<Wide>(batch, rule, set, work);
  std::vector queues(work.size(), QueueSchedule<Wide>(set, first_band));
  std::vector<int> steps(work.size());
  std::ranges::transform(work, steps.begin(), steps_of<Wide>);
  for (int ticket = 0;; ++ticket) {
    const auto worker = std::ranges::min_element(steps) - steps.begin();
    WorkItem item{};
    if (!queues[worker].find(batch, rule, ticket, item)) {
      RC_ASSERT(queues[worker].tile_count() == ticket);
      return work;
    }
    work[worker].push_back(item);
    steps[worker] += steps_of<Wide>({item});
  }
}

// Every tile's pieces are on the workers that the merge expects, in distinct slots, and in order
// they cover the keys that each row sees.
template <class Tiling>
void assert_covers(const Batch& batch, const SplitRule& rule, const Work& work) {
  std::map<int, std::vector<std::pair<int, WorkItem>>> by_row;
  std::set<int> slots;
  for (int worker = 0; worker < std::ssize(work); ++worker) {
    for (const WorkItem& item : work[worker]) {
      const int leader = worker - item.piece * rule.gang;
      by_row[item.first_row].emplace_back(leader, item);
      if (item.pieces > 1)
        RC_ASSERT(slots.insert(partial_slot(leader, item.piece, rule.gang)).second);
    }
  }
  const int token_rows = batch.token_rows.value();
  for (int index = 0; index < batch.requests; ++index) {
    const int keys = batch.table.offsets[index + 1] - batch.table.offsets[index];
    const int token_end = batch.query_offsets[index + 1];
    for (int row = batch.query_offsets[index] * token_rows; row < token_end * token_rows;
         row += Tiling::kTileRows) {
      const auto pieces = by_row.extract(row);
      RC_ASSERT(!pieces.empty());
      const int rows = std::min(Tiling::kTileRows, token_end * token_rows - row);
      for (const int token : {row / token_rows, (row + rows - 1) / token_rows}) {
        int seen = 0;
        int piece = 0;
        for (const auto& [leader, item] : pieces.mapped()) {
          RC_ASSERT(leader == pieces.mapped()[0].first && item.piece == piece++);
          RC_ASSERT(item.pieces == std::ssize(pieces.mapped()) && item.rows == rows);
          RC_ASSERT(item.first_entry == batch.table.offsets[index]);
          const int end = std::min(item.key_end, token + item.key_shift);
          if (end <= item.key_begin) continue;
          RC_ASSERT(item.key_begin == seen);
          seen = end;
        }
        RC_ASSERT(seen == std::max(0, batch.causal ? keys - (token_end - 1 - token) : keys));
      }
    }
  }
  RC_ASSERT(by_row.empty());
}

SplitRule any_rule(bool has_queue) {
  const int gang = has_queue ? pick(1, 2) : 1;
  return {.enabled = pick(0, 3) > 0,
          .has_queue = has_queue,
          .workers = FastDivisor(gang * pick(1, 66)),
          .gang = gang,
          .item_steps = pick(0, 8),
          .least_share = pick(1, 8),
          .merge_steps = pick(0, 8)};
}

TEST(Schedule, TokenTilesCoverEveryVisibleKeyOnce) {
  expect_property([] {
    const Requests requests = any_requests();
    const Batch batch = requests.batch(16 * pick(1, 3), pick(0, 1) == 1);
    const SplitRule rule = any_rule(false);
    assert_covers<Narrow>(batch, rule, narrow_work(batch, rule));
  });
}

TEST(Schedule, QueuedTilesCoverEveryVisibleKeyOnce) {
  expect_property([] {
    const Requests requests = any_requests();
    const Batch batch = requests.batch(pick(1, 1 << pick(0, 7)), pick(0, 1) == 1);
    const SplitRule rule = any_rule(true);
    assert_covers<Wide>(batch, rule, wide_work(batch, rule, pick(0, 3)));
  });
}

template <class Tiling>
double longest_over_mean(const Work& work) {
  std::vector<int> steps(work.size());
  std::ranges::transform(work, steps.begin(), steps_of<Tiling>);
  return std::ranges::max(steps) * static_cast<double>(steps.size()) /
         std::reduce(steps.begin(), steps.end());
}

constexpr SplitRule kCardRule{.enabled = true,
                              .workers = FastDivisor(132),
                              .item_steps = 1,
                              .least_share = 4,
                              .merge_steps = 8};

TEST(Schedule, SpreadsOneLongRequestInACrowd) {
  Requests requests;
  for (int i = 0; i < 200; ++i) requests.add(1, i == 77 ? 200'000 : 100);
  EXPECT_LT(longest_over_mean<Narrow>(narrow_work(requests.batch(16), kCardRule)), 1.05);
}

TEST(Schedule, LeavesEvenRequestsWhole) {
  Requests requests;
  for (int i = 0; i < 128; ++i) requests.add(1, 4000);
  EXPECT_TRUE(choose_split_set<Narrow>(requests.batch(16), kCardRule).empty());
}

TEST(Schedule, BalancesPromptsExtensionsAndDecodesTogether) {
  Requests requests;
  for (int i = 0; i < 40; ++i) requests.add(1, 500 * i);
  requests.add(32, 60'000);
  requests.add(1500, 1500);
  SplitRule rule = kCardRule;
  rule.has_queue = true;
  rule.gang = 2;
  EXPECT_LT(longest_over_mean<Wide>(wide_work(requests.batch(16), rule, 0)), 1.35);
}

}  // namespace
}  // namespace warpmark::gpu
