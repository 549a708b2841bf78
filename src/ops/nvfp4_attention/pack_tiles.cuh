// Quantises 64 keys and their values, and stores them as the images of two swizzled wgmma operands,
// which the attention kernel fetches with one plain bulk copy each.
#pragma once

#include <cstdint>

#include "gpu/nvfp4_quantizer.cuh"
#include "gpu/ptx/dependent_launch.cuh"
#include "gpu/swizzled_tile.cuh"
#include "ops/nvfp4_attention/largest_magnitude.cuh"
#include "ops/nvfp4_attention/operand_order.hpp"

namespace warpmark::nvfp4 {

struct PackStorage {
  gpu::SwizzledTile<8, kTileSize> staging[kScanWarps][4];
  gpu::Nvfp4Quantizer quantizers[2];
};

// Stores eight slab rows, of which four neighbouring lanes hold the four blocks of each, as whole
// 128-byte lines. `place(row, chunk)` gives the byte offset in `image`.
template <class Place>
__device__ __forceinline__ void store_rows(const uint32_t (&words)[gpu::BlockPair::kWords],
                                           gpu::SwizzledTile<8, kTileSize>& staging,
                                           uint16_t* image, const Place& place) {
  const uint32_t lane = threadIdx.x % 32;
  // A matrix store takes one pair from each of the four lanes in turn, which is operand order.
#pragma unroll
  for (int i = 0; i < gpu::BlockPair::kWords; i += 4) {
    ptx::store_matrices(staging.address(lane % 8, (i + lane / 8) * 8),
                        {words[i], words[i + 1], words[i + 2], words[i + 3]});
  }
  __syncwarp();
#pragma unroll
  for (uint32_t i = 0; i < 2; ++i) {
    const uint32_t row = 4 * i + lane / 8;
    reinterpret_cast<uint4*>(image)[place(row, lane % 8) / sizeof(uint4)] =
        ptx::load_shared_16(staging.address(row, lane % 8 * 8));
  }
}

// The first half of the block builds the keys' quantiser, the second the values'.
__device__ __forceinline__ void build_quantizers(const Parameters& parameters, PackStorage& storage,
                                                 bool publish) {
  constexpr int kCodes = gpu::Nvfp4Quantizer::kScaleCodes;
  static_assert(kScanThreads == 2 * kCodes);
  const int tensor = threadIdx.x / kCodes;
  float largest = 0;
#pragma unroll
  for (int i = 0; i < kMaximaParts / 32; ++i) {
    const int part = i * 32 + threadIdx.x % 32;
    if (part < parameters.plan.maxima_parts) {
      largest = fmaxf(largest, parameters.partial_maxima[tensor * kMaximaParts + part]);
    }
  }
  largest = warp_largest(largest);
  storage.quantizers[tensor].build(Nvfp4TensorScale::from_largest(largest), threadIdx.x % kCodes);
  if (publish && threadIdx.x % kCodes == 0) {
    (tensor == 0 ? parameters.control->largest_key : parameters.control->largest_value) = largest;
  }
}

__device__ __forceinline__ void pack_tiles(const Parameters& parameters, uint32_t index) {
  __shared__ PackStorage storage;
  const Shape& shape = parameters.shape();
  const uint32_t kv_index = index / shape.tiles();
  const uint32_t tile = index % shape.tiles();
  const int batch = kv_index / shape.kv_heads;
  const int head = kv_index % shape.kv_heads;
  // A thread takes two blocks of one key, and 16 tokens of two neighbouring channels.
  const int row = threadIdx.x / 4;
  const int quarter = threadIdx.x % 4;

  gpu::BlockPair keys;
  const auto* key_row =
      reinterpret_cast<const uint4*>(row_of(parameters.key, batch, head, tile * kTileSize + row));
#pragma unroll
  for (int half = 0; half < 2; ++half) {
    const uint4* block = key_row + half * 8 + quarter * 2;
    gpu::set_words(keys.words[half], block[0], block[1]);
  }
  gpu::BlockPair values;
  const uint16_t* value_column =
      row_of(parameters.value, batch, head, tile * kTileSize + quarter * kNvfp4BlockSize) + 2 * row;
#pragma unroll
  for (int i = 0; i < gpu::BlockPair::kWords; ++i) {
    const int64_t stride = parameters.value.strides[2];
    const uint32_t even = *reinterpret_cast<const uint32_t*>(value_column + 2 * i * stride);
    const uint32_t odd = *reinterpret_cast<const uint32_t*>(value_column + (2 * i + 1) * stride);
    values.words[0][i] = gpu::pair::lows(even, odd);
    values.words[1][i] = gpu::pair::highs(even, odd);
  }

  ptx::wait_for_previous_kernel();
  build_quantizers(parameters, storage, index == 0);
  __syncthreads();

  keys = storage.quantizers[0].quantize<true>(keys);
  const uint32_t warp = threadIdx.x / 32;
  uint16_t* images = parameters.packed_tiles(kv_index, tile);
#pragma unroll
  for (uint32_t half = 0; half < 2; ++half) {
    store_rows(keys.words[half], storage.staging[warp][half], images,
               [&](uint32_t row, uint32_t chunk) {
                 return gpu::swizzled_offset(kTileSize, operand_position(8 * warp + row),
                                             8 * half + chunk);
               });
  }
  values = storage.quantizers[1].quantize<true>(values);
#pragma unroll
  for (uint32_t half = 0; half < 2; ++half) {
    store_rows(values.words[half], storage.staging[warp][2 + half], images + kTileSize * kHeadSize,
               [&](uint32_t row, uint32_t chunk) {
                 return gpu::swizzled_offset(kHeadSize,
                                             operand_position(2 * (8 * warp + row) + half), chunk);
               });
  }
}

}  // namespace warpmark::nvfp4
