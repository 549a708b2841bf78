#pragma once

#include <cstddef>
#include <cstdint>

#ifdef __CUDACC__
#include "gpu/ptx/address_math.cuh"
#endif

namespace warpmark::gpu {

// The rows of an [outer, inner, width] tensor: (token, head) or (page, slot). The strides count
// bytes and fit 32 bits, so a 64-bit address costs two multiply-adds.
struct StridedRows {
  std::byte* data = nullptr;
  uint32_t outer_bytes = 0;
  uint32_t inner_bytes = 0;

#ifdef __CUDACC__
  __device__ __forceinline__ std::byte* row(uint32_t outer, uint32_t inner,
                                            uint32_t byte = 0) const {
    return ptx::step_address(ptx::step_address(data + byte, inner, inner_bytes), outer,
                             outer_bytes);
  }
#endif
};

}  // namespace warpmark::gpu
