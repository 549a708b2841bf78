// Rounds bf16 values to NVFP4 in registers, and leaves code * block scale in bf16 for the tensor
// cores. It gives the values of the plain rule in core/fp4.hpp for about 8 instructions each.
#pragma once

#include <cuda_fp8.h>

#include <cstdint>

#include "core/fp4.hpp"
#include "gpu/bfloat16_pair.cuh"
#include "gpu/ptx/pair_magnitude.cuh"

namespace warpmark::gpu {

// Two blocks of 16 values. A thread holds both whole, so their maxima need no shuffle.
struct BlockPair {
  static constexpr int kWords = kNvfp4BlockSize / 2;
  uint32_t words[2][kWords];
};

__device__ __forceinline__ void set_words(uint32_t (&words)[BlockPair::kWords], uint4 low,
                                          uint4 high) {
  words[0] = low.x, words[1] = low.y, words[2] = low.z, words[3] = low.w;
  words[4] = high.x, words[5] = high.y, words[6] = high.z, words[7] = high.w;
}

// Each block's largest value, or magnitude, as a pair.
template <bool kMagnitudes>
__device__ __forceinline__ uint32_t block_maxima(const BlockPair& blocks) {
  const auto larger = [](uint32_t a, uint32_t b) {
    return kMagnitudes ? ptx::larger_magnitudes(a, b) : pair::max(a, b);
  };
  uint32_t maxima[2];
#pragma unroll
  for (int block = 0; block < 2; ++block) {
    const uint32_t* words = blocks.words[block];
    const auto of_three = [&](int i) {
      return larger(larger(words[i], words[i + 1]), words[i + 2]);
    };
    maxima[block] = larger(larger(of_three(0), of_three(3)), larger(words[6], words[7]));
  }
  const uint32_t both = larger(pair::lows(maxima[0], maxima[1]), pair::highs(maxima[0], maxima[1]));
  return kMagnitudes ? both & ~pair::kSigns : both;
}

// One tensor's quantiser, in shared memory. It tabulates the exact division for each scale.
class Nvfp4Quantizer {
 public:
  static constexpr int kScaleCodes = 128;

  // Call this for each code under kScaleCodes; a barrier must follow.
  __device__ __forceinline__ void build(Nvfp4TensorScale tensor, int code) {
    const Nvfp4BlockScale block = tensor.block_scale(code);
    entries_[code] = {block.to_code, pair::both(block.scale)};
    if (code == 0) up_ = tensor.up;
  }

  // Without kSigned, no value may be negative.
  template <bool kSigned>
  __device__ __forceinline__ BlockPair quantize(const BlockPair& blocks) const {
    const float2 largest = pair::unpack(block_maxima<kSigned>(blocks));
    // A sixth of a bf16 value is never near a tie, so the product rounds as the quotient does.
    constexpr float kSixth = 1 / kE2M1Largest;
    const float2 sixths = pair::unpack(pair::pack(largest.x * kSixth, largest.y * kSixth));
    const uint32_t codes =
        __nv_cvt_float2_to_fp8x2({sixths.x * up_, sixths.y * up_}, __NV_SATFINITE, __NV_E4M3);
    BlockPair result;
#pragma unroll
    for (int block = 0; block < 2; ++block) {
      const Entry entry = entries_[(codes >> (8 * block)) % kScaleCodes];
#pragma unroll
      for (int i = 0; i < BlockPair::kWords; ++i) {
        const uint32_t word = blocks.words[block][i];
        const float2 x = pair::unpack(word);
        const uint32_t steps = pair::pack(round_to_e2m1_steps(fabsf(x.x) * entry.to_code),
                                          round_to_e2m1_steps(fabsf(x.y) * entry.to_code));
        const uint32_t scale = kSigned ? entry.scale | (word & pair::kSigns) : entry.scale;
        result.words[block][i] = pair::multiply(pair::min(steps, pair::both(kE2M1Largest)), scale);
      }
    }
    return result;
  }

 private:
  struct alignas(8) Entry {
    float to_code;
    uint32_t scale;  // as a pair
  };

  Entry entries_[kScaleCodes];
  float up_;
};

}  // namespace warpmark::gpu
