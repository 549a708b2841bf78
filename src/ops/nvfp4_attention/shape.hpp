// The sizes that the contract, the plan and the kernels share.
#pragma once

#include <cstdint>

#include "core/host_device.hpp"
#include "core/split_constant.hpp"
#include "warpmark/tensor.hpp"

namespace warpmark::nvfp4 {

inline constexpr int kHeadSize = 128;
inline constexpr int kTokenMultiple = 128;
inline constexpr SplitConstant kSoftmaxScale{0.08838834764831845F};  // kHeadSize^-1/2

// The scores are cut into square tiles.
inline constexpr int kTileSize = 64;

struct Shape {
  int batch = 0;
  int heads = 0;
  int kv_heads = 1;
  int tokens = 0;

  [[nodiscard]] WARPMARK_HOST_DEVICE int group() const { return heads / kv_heads; }
  [[nodiscard]] WARPMARK_HOST_DEVICE int tiles() const { return tokens / kTileSize; }

  [[nodiscard]] WARPMARK_HOST_DEVICE int64_t query_rows() const {
    return int64_t{batch} * heads * tokens;
  }

  [[nodiscard]] WARPMARK_HOST_DEVICE int64_t key_rows() const {
    return int64_t{batch} * kv_heads * tokens;
  }
};

// Throws InputError or Unsupported unless the two tensors give a shape that the contract allows.
Shape checked_shape(const Tensor& query, const Tensor& key);

}  // namespace warpmark::nvfp4
