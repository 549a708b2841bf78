// Where an item's rows come from and go, and the merge of a split tile's pieces from the workspace.
#pragma once

#include <type_traits>

#include "gpu/attention/merge.cuh"
#include "gpu/attention/work_item.hpp"
#include "ops/mla/params.hpp"

namespace warpmark::mla {

struct QueryRow {
  int token;
  int head;
  bool exists;
};

__device__ __forceinline__ QueryRow query_row(const Params& params, int first_row, int rows,
                                              int row) {
  const gpu::FastDivisor& token_rows = params.batch.token_rows;
  const uint32_t in_token = token_rows.remainder(first_row + row);
  const int head = in_token / 16 * params.block_heads + in_token % 16;
  return {token_rows.quotient(first_row + row), head, row < rows && head < params.heads};
}

// Where one row's result goes. A null pointer means nowhere.
struct RowTarget {
  std::byte* values;
  float* lse;
};

__device__ __forceinline__ RowTarget final_row(const Params& params, const gpu::WorkItem& item,
                                               int row) {
  const auto [token, head, exists] = query_row(params, item.first_row, item.rows, row);
  std::byte* const values = params.output.row(token, head);
  std::byte* const lse = params.lse.row(token, head);
  return {exists ? values : nullptr,
          exists && params.lse.data != nullptr ? reinterpret_cast<float*>(lse) : nullptr};
}

template <class Tiling>
__device__ __forceinline__ RowTarget partial_row(const Params& params, int leader, int piece,
                                                 int row) {
  const uint32_t index =
      gpu::partial_slot(leader, piece, params.split.gang) * Tiling::kTileRows + row;
  return {reinterpret_cast<std::byte*>(params.scratch->partial_rows[index]),
          &params.scratch->partial_lse[index]};
}

// The final place of a whole tile's row, and the partial one of a piece's.
template <class Tiling>
__device__ __forceinline__ RowTarget item_row(const Params& params, const gpu::WorkItem& item,
                                              int worker, int row) {
  if (item.pieces == 1) return final_row(params, item, row);
  if (row >= item.rows) return {};
  return partial_row<Tiling>(params, worker - item.piece * params.split.gang, item.piece, row);
}

template <class T>
__device__ __forceinline__ T* from_lane(T* pointer, int lane) {
  return reinterpret_cast<T*>(__shfl_sync(~0U, reinterpret_cast<uint64_t>(pointer), lane));
}

// Lane r holds the address of row r. Gives each lane those that gpu::store_accumulator() needs.
__device__ __forceinline__ void share_rows(std::byte* mine, std::byte* (&rows)[4]) {
#pragma unroll
  for (int turn = 0; turn < 4; ++turn)
    rows[turn] = from_lane(mine, 4 * turn + threadIdx.x % 32 / 8);
}

// Stores the row's element number `index`, of whatever size Value has.
template <class Value>
__device__ __forceinline__ void store_in_row(void* row, uint32_t index, Value value) {
  if (row != nullptr) __stwb(static_cast<Value*>(row) + index, value);
}

template <int kWords>
__device__ __forceinline__ void store_merged(RowTarget target, uint32_t index,
                                             const gpu::PartialRow<kWords>& merged) {
  using Value =
      std::conditional_t<kWords == 4, uint4, std::conditional_t<kWords == 2, uint2, uint32_t>>;
  store_in_row(target.values, index, bit_cast<Value>(merged.values));
  if (index == 0) store_in_row(target.lse, 0, merged.lse);
}

// Merges one chunk of the partial rows source(0) to source(count - 1), with kBatch in flight. The
// loads go past L1, since other SMs wrote them.
template <class T, int kBatch, class Source>
__device__ __forceinline__ gpu::PartialRow<4> merge_partials(int count, int chunk, Source source) {
  using Piece = gpu::PartialRow<4>;
  const auto load = [&](int index) {
    const RowTarget partial = source(index);
    const uint4 values = __ldcg(reinterpret_cast<const uint4*>(partial.values) + chunk);
    return Piece{bit_cast<Piece::Values>(values), __ldcg(partial.lse)};
  };
  constexpr int kUsualCount = 2;
  gpu::Merger<T, 4> merger;
  if (count <= kUsualCount) {
    merger.template add<kUsualCount>(0, count, load);
    return merger.result();
  }
#pragma unroll 1
  for (int first = 0; first < count; first += kBatch)
    merger.template add<kBatch>(first, count, load);
  return merger.result();
}

}  // namespace warpmark::mla
