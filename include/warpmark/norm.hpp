#pragma once

#include "warpmark/error.hpp"
#include "warpmark/tensor.hpp"

// RMSNorm over the last axis, for sm_80 and later:
//
//     norm(z) = z / sqrt(mean(z^2) + eps) * (weight + weight_offset)
//
// All arithmetic is fp32, and the store is the only rounding. `x`, `residual` and `weight` share
// one dtype, bfloat16 or float16. `out` has that dtype too, or is FP8, which saturates.
// The last axis has any length and stride 1. Tensors are [rows, width] with any row stride; the
// forms without a residual also take [tokens, heads, width] with any two strides, and higher
// ranks that collapse to these. `out` may be an input itself, but must not overlap one in part.
// Bad arguments throw InputError.
namespace warpmark {

struct NormOptions {
  float eps = 1e-6F;
  float weight_offset = 0;  // 1 for Gemma
  // An FP8 result is divided by `scale`, and also by `device_scale` (one float32) if present.
  float scale = 1;
  Tensor device_scale{};
};

// out = norm(x)
void rmsnorm(const Tensor& x, const Tensor& weight, const Tensor& out,
             const NormOptions& options = {}, const LaunchOptions& launch = {});

// out = norm(x + residual), in the dtype of `x`.
void add_rmsnorm(const Tensor& x, const Tensor& residual, const Tensor& weight, const Tensor& out,
                 const NormOptions& options = {}, const LaunchOptions& launch = {});

// out = norm(x + residual), from the unrounded sum, and residual = x + residual.
// Pass `x` as `out` to work wholly in place.
void fused_add_rmsnorm(const Tensor& x, const Tensor& residual, const Tensor& weight,
                       const Tensor& out, const NormOptions& options = {},
                       const LaunchOptions& launch = {});

}  // namespace warpmark
