// The order in which the attention kernel's blocks draw their work.
#pragma once

#include "core/host_device.hpp"
#include "gpu/fast_divisor.hpp"
#include "ops/nvfp4_attention/shape.hpp"

namespace warpmark::nvfp4 {

// One warpgroup's work: a tile of tokens of one query head, against all keys.
struct Unit {
  int batch;
  int head;
  int token_tile;  // negative for a warpgroup that has nothing to do
};

// A block's work: up to three units that share a KV head, so that they share its tiles too.
inline constexpr int kItemUnits = 3;

struct Item {
  int kv_index;   // batch * kv_heads + kv_head
  int last_unit;  // the KV head's units count by token tile, then by query head
};

// KV heads are taken in sections whose keys and values fit in L2. Within a section the last tokens
// come first: under a causal mask they are the longest work, and under others order is no matter.
class Schedule {
 public:
  Schedule(const Shape& shape, int item_units, int section_kv_heads)
      : shape_(shape),
        item_units_(item_units),
        group_(shape.group()),
        kv_heads_(shape.kv_heads),
        items_(shape.batch * shape.kv_heads * items_per_kv_head()),
        section_items_(section_kv_heads * items_per_kv_head()),
        width_(section_kv_heads),
        last_width_((shape.batch * shape.kv_heads - 1) % section_kv_heads + 1) {}

  [[nodiscard]] WARPMARK_HOST_DEVICE const Shape& shape() const { return shape_; }
  [[nodiscard]] WARPMARK_HOST_DEVICE int items() const { return items_; }

  [[nodiscard]] WARPMARK_HOST_DEVICE Item item(int index) const {
    const int section = section_items_.quotient(index);
    const int within = section_items_.remainder(index);
    const bool is_last = index - within + section_items_.value() >= items_;
    const gpu::FastDivisor& width = is_last ? last_width_ : width_;
    return {section * width_.value() + width.remainder(within),
            group_.value() * shape_.tiles() - 1 - width.quotient(within) * item_units_};
  }

  [[nodiscard]] WARPMARK_HOST_DEVICE Unit unit(Item item, int member) const {
    const int index = item.last_unit - member;
    const int batch = kv_heads_.quotient(item.kv_index);
    if (index < 0 || member >= item_units_) return {batch, 0, -1};
    return {batch, kv_heads_.remainder(item.kv_index) * group_.value() + group_.remainder(index),
            group_.quotient(index)};
  }

 private:
  [[nodiscard]] int items_per_kv_head() const {
    return ceil_div(shape_.group() * shape_.tiles(), item_units_);
  }

  Shape shape_;
  int item_units_;
  gpu::FastDivisor group_;
  gpu::FastDivisor kv_heads_;
  int items_;
  gpu::FastDivisor section_items_;
  gpu::FastDivisor width_;  // KV heads in a section
  gpu::FastDivisor last_width_;
};

}  // namespace warpmark::nvfp4
