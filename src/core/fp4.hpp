#pragma once

#include <cfloat>
#include <cmath>

#include "core/host_device.hpp"
#include "core/minifloat.hpp"

// The 4-bit element E2M1, and NVFP4's two levels of scale above it.
namespace warpmark {

// Bit 3 is the sign; codes 0 to 7 mean 0, 0.5, 1, 1.5, 2, 3, 4 and 6. It has no code for NaN.
using Fp4E2M1 = Minifloat<uint8_t, 2, 1, Specials::kNone>;

inline constexpr float kE2M1Largest = 6;
inline constexpr float kE4M3Largest = 448;
inline constexpr int kNvfp4BlockSize = 16;

// Fp4E2M1::round for a magnitude under 2^100 in three instructions, but without saturation: the
// values go on with 8, 12, 16. Subtracting from a number whose last bit weighs one step does the
// rounding. (Adding would not do: just under a power of two, the sum carries into a coarser step.)
WARPMARK_HOST_DEVICE inline float round_to_e2m1_steps(float magnitude) {
  constexpr float kLastBitIsOneStep = 0x1p22F;
  const float anchor = fmaxf(magnitude, 1.25F);
  return fmaf(anchor, kLastBitIsOneStep, -fmaf(anchor, kLastBitIsOneStep, -magnitude));
}

// One block's scale. An element x stands for code * scale * Nvfp4TensorScale::down.
struct Nvfp4BlockScale {
  float scale;
  float to_code;

  // code * scale, which bf16 and fp16 both hold exactly.
  [[nodiscard]] WARPMARK_HOST_DEVICE float quantize(float x) const {
    return Fp4E2M1::round(x * to_code) * scale;
  }
};

// A whole tensor's scale, which takes its largest magnitude to the largest code under the largest
// block scale. Every rounding here is part of the rule.
struct Nvfp4TensorScale {
  float up;
  float down;

  WARPMARK_HOST_DEVICE static Nvfp4TensorScale from_largest(float largest_magnitude) {
    const float ratio = fminf(kE2M1Largest * kE4M3Largest / largest_magnitude, FLT_MAX);
    const float up = ratio == 0 ? 1 : ratio;
    return {up, 1 / up};
  }

  // The E4M3 code of the scale of a block of bf16 values.
  [[nodiscard]] WARPMARK_HOST_DEVICE uint8_t scale_code(float block_largest) const {
    return Fp8E4M3::encode(BFloat16::round(block_largest / kE2M1Largest) * up);
  }

  // A scale that has rounded to 0 is kept, and zeroes its block.
  [[nodiscard]] WARPMARK_HOST_DEVICE Nvfp4BlockScale block_scale(uint8_t code) const {
    const float scale = Fp8E4M3::decode(code);
    return {scale, scale == 0 ? 0 : fminf(1 / (scale * down), FLT_MAX)};
  }
};

// What brings a product of two quantised tensors back to true size.
WARPMARK_HOST_DEVICE inline float product_scale(Nvfp4TensorScale left, Nvfp4TensorScale right) {
  return BFloat16::round(left.down * right.down);
}

}  // namespace warpmark
