// The three kernels of one call, in the order of their launch.
#pragma once

#include <cstdint>

#include "core/card.hpp"
#include "core/host_device.hpp"
#include "ops/nvfp4_attention/plan.hpp"
#include "warpmark/tensor.hpp"

namespace warpmark::nvfp4 {

struct Parameters {
  Tensor query;
  Tensor key;
  Tensor value;
  Tensor mask;
  Tensor output;
  Tensor weights;
  Plan plan;
  Control* control;
  float* partial_maxima;
  uint16_t* packed;
  TileSummary* summaries;
  RowStatistics* statistics;

  [[nodiscard]] WARPMARK_HOST_DEVICE const Shape& shape() const { return plan.schedule.shape(); }

  [[nodiscard]] WARPMARK_HOST_DEVICE TileSummary* summary_row(int batch, int token_tile) const {
    return summaries + int64_t{batch * shape().tiles() + token_tile} * shape().tiles();
  }

  // The key tile; the value tile follows it.
  [[nodiscard]] WARPMARK_HOST_DEVICE uint16_t* packed_tiles(int kv_index, int tile) const {
    return packed + int64_t{kv_index * shape().tiles() + tile} * (2 * kTileSize * kHeadSize);
  }
};

// The start of a row of any of the six tensors.
WARPMARK_HOST_DEVICE inline uint16_t* row_of(const Tensor& tensor, int batch, int head, int token) {
  return static_cast<uint16_t*>(tensor.data) + batch * tensor.strides[0] +
         head * tensor.strides[1] + token * tensor.strides[2];
}

// Partial maxima of the keys and values.
void launch_maxima(const Parameters& parameters, const Card& card, const LaunchOptions& options);

// Quantised keys and values, the mask's summaries and the queries' maximum.
void launch_prepare(const Parameters& parameters, const Card& card, const LaunchOptions& options);

// Both outputs.
void launch_attention(const Parameters& parameters, const Card& card, const LaunchOptions& options);

}  // namespace warpmark::nvfp4
