// The 128-byte swizzle that wgmma and the tensor copy engine use, as index arithmetic.
#pragma once

#include <cstdint>

#include "core/host_device.hpp"

namespace warpmark::gpu {

inline constexpr int kChunkBytes = 16;
inline constexpr int kSlabRowBytes = 128;
inline constexpr int kSlabRowChunks = kSlabRowBytes / kChunkBytes;

// A tile of `rows` rows is cut into slabs 128 bytes wide, stored one after another. Within a slab
// row, the number of each 16-byte chunk is XORed with the row number modulo 8, so that one chunk
// of eight consecutive rows covers all 32 banks. Returns the byte offset of a row's chunk.
WARPMARK_HOST_DEVICE constexpr uint32_t swizzled_offset(uint32_t rows, uint32_t row,
                                                        uint32_t chunk) {
  const uint32_t slab = chunk / kSlabRowChunks;
  return (slab * rows + row) * kSlabRowBytes + (chunk ^ row) % kSlabRowChunks * kChunkBytes;
}

}  // namespace warpmark::gpu
