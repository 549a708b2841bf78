#pragma once

#include "core/card.hpp"
#include "gpu/attention/arguments.hpp"
#include "gpu/fast_divisor.hpp"

namespace warpmark::merge {

struct Params {
  gpu::StateRows a;
  gpu::StateRows b;
  gpu::StateRows merged;
  gpu::FastDivisor heads;
  gpu::FastDivisor row_chunks;  // of 16 bytes
  int chunks = 0;
};

void launch_merge(const Card& card, DType dtype, const Params& params,
                  const LaunchOptions& options);

}  // namespace warpmark::merge
