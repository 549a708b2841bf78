#pragma once

#include "core/host_device.hpp"
#include "gpu/attention/batch.hpp"
#include "gpu/attention/work_item.hpp"
#include "gpu/lanes.hpp"

namespace warpmark::gpu {

// The schedule with the least latency, for tiles that never span two tokens: no sums, and one look
// at the offsets. Whole tiles are dealt from the last token down, to and fro over the workers, so
// that long causal rows pair with short ones.
template <class Tiling>
class TokenSchedule {
 public:
  WARPMARK_HOST_DEVICE TokenSchedule(const Batch& batch, int worker, int workers)
      : tile_(Tiling::tiles(batch, batch.tokens) - 1 - worker),
        stride_(2 * (workers - worker) - 1),
        round_trip_(2 * workers) {}

  // What comes next, unless no request owns it. Negative if nothing does.
  [[nodiscard]] WARPMARK_HOST_DEVICE int next_row() const { return tile_ * Tiling::kTileRows; }

  WARPMARK_HOST_DEVICE bool next(const Batch& batch, WorkItem& item) {
    while (tile_ >= 0) {
      const int first_row = next_row();
      tile_ -= stride_;
      stride_ = round_trip_ - stride_;
      if (find_keys(batch, first_row, item)) return true;
    }
    return false;
  }

 private:
  WARPMARK_HOST_DEVICE static bool find_keys(const Batch& batch, int first_row, WorkItem& item) {
    const int token = batch.token_rows.quotient(first_row);
    int first = batch.query_offsets == nullptr ? batch.tokens_each.quotient(token) : 0;
    WARPMARK_KEEP_LOOP
    do {
      const Request mine = batch.request(first + Lanes::index());
      const int later_tokens = mine.first_token + mine.tokens - 1 - token;
      const bool owns = token >= mine.first_token && later_tokens >= 0;
      const int visible = larger(mine.keys - (batch.causal ? later_tokens : 0), 0);
      const int keys = Lanes::max(owns ? visible : -1);
      const int first_entry = Lanes::max(owns ? mine.first_entry : 0);
      item = {first_row, Tiling::kTileRows, first_entry, 0, keys, keys - token, 0, 1};
      if (keys >= 0) return true;
      first += Lanes::kCount;
    } while (first < batch.requests);
    return false;
  }

  int tile_;
  int stride_;
  int round_trip_;
};

}  // namespace warpmark::gpu
