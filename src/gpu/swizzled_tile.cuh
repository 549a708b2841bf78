// A row-major matrix of 16-bit values in shared memory. Its type carries the shape and swizzle, so
// copies, ldmatrix and wgmma descriptors cannot disagree.
#pragma once

#include <cstdint>

#include "gpu/ptx/shared_memory.cuh"
#include "gpu/ptx/wgmma.cuh"
#include "gpu/swizzle.hpp"

namespace warpmark::gpu {

// The swizzle is a function of the address, so dynamic shared memory that holds a tile must be
// declared `extern __shared__ __align__(1024)`.
template <int kRowCount, int kColumnCount>
struct alignas(1024) SwizzledTile {
  static constexpr int kRows = kRowCount;
  static constexpr int kColumns = kColumnCount;
  static constexpr int kChunkColumns = kChunkBytes / 2;
  static constexpr int kSlabColumns = kSlabRowBytes / 2;
  static constexpr int kSlabBytes = kRows * kSlabRowBytes;
  static_assert(kRows % 8 == 0 && kColumns % kSlabColumns == 0);

  uint16_t storage[kRows * kColumns];

  // The shared address of the 16 bytes that start at `column`, a multiple of 8.
  __device__ __forceinline__ uint32_t address(uint32_t row, uint32_t column) const {
    return ptx::shared_address(storage) + swizzled_offset(kRows, row, column / kChunkColumns);
  }

  // A lane's address for ldmatrix or stmatrix on the 16 x 16 block at (row, column), multiples of 8
  // and 16, in the order of mma.sync's A operand. Loaded transposed, it gives the B operands of two
  // 8-column blocks.
  __device__ __forceinline__ uint32_t fragment_address(uint32_t row, uint32_t column,
                                                       uint32_t lane) const {
    return ptx::shared_address(storage) + block_offset(row, column, fragment_offset(lane));
  }

  // A lane's part of fragment_address().
  __device__ __forceinline__ static uint32_t fragment_offset(uint32_t lane) {
    return swizzled_offset(kRows, lane % 16, lane / 16);
  }

  // The same for the B operands of two 8-row blocks, loaded without transposing.
  __device__ __forceinline__ static uint32_t row_pair_offset(uint32_t lane) {
    return swizzled_offset(kRows, lane % 8 + lane / 16 * 8, lane / 8 % 2);
  }

  // Moves a lane's offset by whole blocks. With constants it costs one XOR at most.
  __device__ __forceinline__ static uint32_t block_offset(uint32_t row, uint32_t column,
                                                          uint32_t lane_offset) {
    return (lane_offset ^ (column % kSlabColumns * 2)) + row * kSlabRowBytes +
           column / kSlabColumns * kSlabBytes;
  }

  // The wgmma operand that sums over 16 columns from `column` (a multiple of 16), and takes its M
  // or N rows from `row` (a multiple of 8): Q or K in Q K^T.
  __device__ __forceinline__ ptx::MatrixDescriptor<ptx::Major::kK> sum_over_columns(
      uint32_t row, uint32_t column) const {
    return {descriptor(row, column, kChunkBytes)};
  }

  // The wgmma operand that sums over 16 rows from `row` (a multiple of 8), and takes its M or N
  // columns from `column` (a multiple of 64): V in P V.
  __device__ __forceinline__ ptx::MatrixDescriptor<ptx::Major::kMN> sum_over_rows(
      uint32_t row, uint32_t column) const {
    return {descriptor(row, column, kSlabBytes)};
  }

 private:
  // Fields, in units of 16 bytes: the start (bit 0), the step between slabs (bit 16; unused when
  // summing over columns), the step between groups of 8 rows (bit 32). Bit 62 selects the swizzle.
  __device__ __forceinline__ uint64_t descriptor(uint32_t row, uint32_t column,
                                                 uint32_t leading_bytes) const {
    constexpr uint64_t kHigh = (1U << 30) | (8 * kSlabRowBytes / 16);
    // In a cluster, the bits from 24 up name the CTA.
    const uint32_t start = (ptx::shared_address(storage) & 0x3FFFF) / 16;
    const uint32_t offset =
        column / kSlabColumns * kSlabBytes + row * kSlabRowBytes + column % kSlabColumns * 2;
    return kHigh << 32 | (start + (offset / 16 + (leading_bytes / 16 << 16)));
  }
};

}  // namespace warpmark::gpu
