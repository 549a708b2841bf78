// Of each 64 columns of a wgmma accumulator or register operand, a thread holds the pairs at
// 8 j + 2 q, for j from 0 to 7, where q is its lane modulo 4. Keys and values are stored so that
// those stand for the 16 consecutive elements from 16 q: one whole NVFP4 block, and 32 contiguous
// bytes of a query, mask or output row. This holds for keys and for channels alike.
#pragma once

#include <cstdint>

#include "core/fp4.hpp"
#include "core/host_device.hpp"

namespace warpmark::nvfp4 {

// The row or column of a packed tile that holds element `index`.
WARPMARK_HOST_DEVICE constexpr uint32_t operand_position(uint32_t index) {
  const uint32_t block = index % 64 / kNvfp4BlockSize;
  const uint32_t within = index % kNvfp4BlockSize;
  return index / 64 * 64 + within / 2 * 8 + block * 2 + within % 2;
}

}  // namespace warpmark::nvfp4
