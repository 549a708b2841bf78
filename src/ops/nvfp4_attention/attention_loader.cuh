// The attention kernel's loader warp: it draws items and fills the ring with the tiles they need.
#pragma once

#include <cstdint>
#include <cuda/ptx>

#include "gpu/ptx/elect.cuh"
#include "gpu/ptx/global_memory.cuh"
#include "gpu/ptx/tensor_copy.cuh"
#include "ops/nvfp4_attention/attention_storage.cuh"

namespace warpmark::nvfp4 {

class Loader {
 public:
  __device__ __forceinline__ Loader(const Parameters& parameters, const TensorMaps& maps,
                                    AttentionStorage& storage)
      : parameters_(parameters), maps_(maps), storage_(storage) {}

  __device__ __forceinline__ void run() {
    int ticket = draw_ticket();
    decisive_gap_ = decisive_gap(*parameters_.control);
    const bool one_round = takes_one_round(*parameters_.control);
    const int items = schedule().items();
    bool filling = true;
    for (;; ticket = draw_ticket()) {
      const bool first_round = ticket < items;
      const Item item = schedule().item(first_round ? ticket : ticket - items);
      if (filling) request_fill(first_round ? item : Item{.kv_index = -1});
      filling = first_round;
      if (ticket >= (one_round ? items : 2 * items)) break;
      load_item(item, (first_round ? kStatisticsPass : 0) |
                          (one_round || !first_round ? kOutputPass : 0));
    }
#pragma unroll 1
    for (int member = 0; member < kItemUnits; ++member) push({}, 0, [](Slot&, gpu::Mbarrier&) {});
  }

 private:
  // For each unit of an item, a bit that says that it needs a key tile, and one for the mask.
  struct Needs {
    uint32_t keys;
    uint32_t masks;
  };

  __device__ __forceinline__ const Schedule& schedule() const { return parameters_.plan.schedule; }
  __device__ __forceinline__ static int lane() { return threadIdx.x % 32; }

  __device__ __forceinline__ int draw_ticket() const {
    int ticket = 0;
    if (lane() == 0) ticket = atomicAdd(&parameters_.control->next_ticket, 1);
    return __shfl_sync(~0U, ticket, 0);
  }

  // Fills the next slot. If it has users, one lane runs `copy`, which must deliver `bytes`.
  template <class Copy>
  __device__ __forceinline__ void push(Notice notice, uint32_t bytes, const Copy& copy) {
    storage_.ring.wait_until_free(at_);
    __syncwarp();
    if (ptx::elect_one()) {
      gpu::Mbarrier& filled = storage_.ring.filled[at_.stage];
      storage_.notices[at_.stage] = notice;
      if (notice.has_users()) copy(storage_.slots[at_.stage], filled);
      filled.arrive_expecting(notice.has_users() ? bytes : 0);
    }
    at_.advance();
  }

  __device__ __forceinline__ void request_fill(Item item) {
    storage_.fill_ring.wait_until_free(fill_at_);
    __syncwarp();
    if (lane() == 0) {
      storage_.fill_items[fill_at_.stage] = item;
      storage_.fill_ring.filled[fill_at_.stage].arrive();
    }
    fill_at_.advance();
  }

  __device__ __forceinline__ void load_item(Item item, uint32_t passes) {
#pragma unroll 1
    for (int member = 0; member < kItemUnits; ++member) {
      push_queries(schedule().unit(item, member), member, passes);
    }
    int steps = 0;
#pragma unroll 1
    for (int first = 0; first < parameters_.shape().tiles(); first += 32) {
      steps += __popc(__ballot_sync(~0U, needs_of(item, first + lane()).keys != 0));
    }
#pragma unroll 1
    for (uint32_t pass = kStatisticsPass; pass <= kOutputPass; ++pass) {
      if ((passes & pass) != 0) push_pass(item, steps, pass == kOutputPass, passes != pass);
    }
  }

  __device__ __forceinline__ void push_queries(Unit unit, int member, uint32_t passes) {
    const bool used = unit.token_tile >= 0;
    push(Notice::of_queries(uint32_t{used} << member, passes), sizeof(QueryTile),
         [&](Slot& slot, gpu::Mbarrier& filled) {
           storage_.query_units[at_.stage] = unit;
           for (int column = 0; column < kHeadSize; column += QueryTile::kSlabColumns) {
             ptx::load_box(slot.query.address(0, column), maps_.query,
                           {column, unit.token_tile * kTileSize, unit.head, unit.batch},
                           ptx::shared_address(&filled), ptx::evict_first_policy());
           }
         });
  }

  __device__ __forceinline__ Needs needs_of(Item item, int key_tile) const {
    Needs needs{};
    if (key_tile < 0 || key_tile >= parameters_.shape().tiles()) return needs;
#pragma unroll 1
    for (int member = 0; member < kItemUnits; ++member) {
      const Unit unit = schedule().unit(item, member);
      if (unit.token_tile < 0) break;
      const TileSummary summary = parameters_.summary_row(unit.batch, unit.token_tile)[key_tile];
      const TileKind kind = summary.kind(decisive_gap_);
      needs.keys |= uint32_t{kind != TileKind::kRuledOut} << member;
      needs.masks |= uint32_t{kind == TileKind::kMasked} << member;
    }
    return needs;
  }

  // The output pass runs backwards. If it follows the statistics pass, each unit then starts on the
  // tile whose scores it still holds.
  __device__ __forceinline__ void push_pass(Item item, int steps, bool output, bool both_passes) {
    // A bit for each unit whose tokens differ from the one before; the others share its mask tiles.
    uint32_t new_tokens = 1;
#pragma unroll
    for (int member = 1; member < kItemUnits; ++member) {
      new_tokens |= uint32_t{schedule().unit(item, member).token_tile !=
                             schedule().unit(item, member - 1).token_tile}
                    << member;
    }
    uint32_t holding_scores = output && both_passes ? ~0U : 0;
    const auto tile_at = [&](int index) {
      return output ? parameters_.shape().tiles() - 1 - index : index;
    };
#pragma unroll 1
    for (int first = 0; steps > 0; first += 32) {
      const Needs own = needs_of(item, tile_at(first + lane()));
#pragma unroll 1
      for (uint32_t left = __ballot_sync(~0U, own.keys != 0); left != 0; left &= left - 1) {
        const int holder = __ffs(left) - 1;
        const int key_tile = tile_at(first + holder);
        const uint32_t users = __shfl_sync(~0U, own.keys, holder);
        const uint32_t masked = __shfl_sync(~0U, own.masks, holder) & ~holding_scores;
        const bool last = --steps == 0;
        push_packed(
            item, 0,
            Notice::of_keys(users & ~holding_scores, __popc(masked & new_tokens), last, key_tile));
        push_masks(item, key_tile, masked, new_tokens);
        if (output) push_packed(item, 1, Notice::of_keys(users, 0, last, key_tile));
        holding_scores &= ~users;
      }
    }
  }

  __device__ __forceinline__ void push_packed(Item item, int operand, Notice notice) {
    const uint16_t* source =
        parameters_.packed_tiles(item.kv_index, notice.first_key() / kTileSize) +
        operand * kTileSize * kHeadSize;
    push(notice, sizeof(Slot), [&](Slot& slot, gpu::Mbarrier& filled) {
      cuda::ptx::cp_async_bulk(cuda::ptx::space_cluster, cuda::ptx::space_global, &slot, source,
                               sizeof(Slot), &filled.state);
    });
  }

  __device__ __forceinline__ void push_masks(Item item, int key_tile, uint32_t needed,
                                             uint32_t new_tokens) {
#pragma unroll 1
    while (needed != 0) {
      const int member = __ffs(needed) - 1;
      const uint32_t later = new_tokens >> (member + 1) << (member + 1);
      const uint32_t users = needed & ((later & -later) - 1);
      needed &= ~users;
      const Unit unit = schedule().unit(item, member);
      push({users}, sizeof(MaskTile), [&](Slot& slot, gpu::Mbarrier& filled) {
        ptx::load_box(slot.mask.address(0, 0), maps_.mask,
                      {key_tile * kTileSize, unit.token_tile * kTileSize, 0, unit.batch},
                      ptx::shared_address(&filled), ptx::evict_normal_policy());
      });
    }
  }

  const Parameters& parameters_;
  const TensorMaps& maps_;
  AttentionStorage& storage_;
  gpu::RingPosition<kSlots> at_;
  gpu::RingPosition<kFillSlots> fill_at_;
  float decisive_gap_;
};

}  // namespace warpmark::nvfp4
