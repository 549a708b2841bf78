#pragma once

#include "warpmark/error.hpp"
#include "warpmark/tensor.hpp"

// Grouped-query attention with both products in NVFP4, for Hopper. All tensors are bfloat16:
//
//     query, output   [batch, heads, tokens, 128]
//     key, value      [batch, kv_heads, tokens, 128]
//     mask            [batch, 1, tokens, tokens]       added to the scores
//     weights         [batch, heads, tokens, tokens]   the probabilities, before quantising
//
// `tokens` is a multiple of 128 and `heads` of `kv_heads`. The last axis has stride 1, and rows
// start on multiples of 16 bytes; the other strides are free, and an input's may be 0. The mask
// may hold -inf, and a row that is all -inf gives zeros. Outputs must not overlap inputs.
//
// Scales come from the maxima of whole tensors, so a result depends on the rest of its batch and
// there is no batch-invariant mode. docs/nvfp4-attention.md lists every rounding.
namespace warpmark {

// About the size of `key` and `value`, plus 8 bytes a query row and a 500th of the mask.
// The workspace need not be zeroed.
size_t nvfp4_attention_workspace_bytes(const Tensor& query, const Tensor& key);

void nvfp4_attention(const Tensor& query, const Tensor& key, const Tensor& value,
                     const Tensor& mask, const Tensor& output, const Tensor& weights,
                     const Workspace& workspace, const LaunchOptions& launch = {});

}  // namespace warpmark
