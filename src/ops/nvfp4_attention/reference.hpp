#pragma once

#include <cstddef>

#include "ops/call.hpp"
#include "ops/fill.hpp"
#include "ops/nvfp4_attention/shape.hpp"

namespace warpmark::nvfp4 {

// The tensors of a Call, in order.
enum Argument { kQuery, kKey, kValue, kMask, kOutput, kWeights };

size_t reference_scratch_bytes(const Shape& shape);
void reference(const Call& call, const ReferenceJob& job);

enum class MaskPattern {
  kCausal,
  kPadding,        // each sequence hides a seeded number of its last keys
  kSlidingWindow,  // causal, over the last 100 keys
  kMaskedRows,     // causal, and every 61st row, the first included, hides all keys
};

// 0 where a key is visible, and `hidden` elsewhere.
Fill mask_fill(MaskPattern pattern, float hidden);

}  // namespace warpmark::nvfp4
