#pragma once

#include <cstddef>

#include "warpmark/attention.hpp"

// Multi-head latent attention over a paged cache, for Hopper. All heads share one key a token:
//
//     score  = sm_scale * (q_nope . ckv + q_pe . kpe)
//     output = sum over the visible keys of softmax(score) * ckv
//
// The causal mask is aligned to a request's end: of Lq queries and Lk keys, query i sees the keys
// up to i + Lk - Lq. Any mix of lengths is scheduled on the GPU, with no planning call.
// Bad arguments throw InputError.
namespace warpmark {

// Rows are contiguous and start on multiples of 16 bytes. Other strides are free, below 4 GiB, so
// each pair may be two views of one 576-wide tensor.
struct MlaInputs {
  Tensor q_nope;     // [tokens, heads, 512], bfloat16 or float16
  Tensor q_pe;       // [tokens, heads, 64]
  Tensor ckv_cache;  // [pages, page_size, 512], of the queries' dtype or FP8 E4M3
  Tensor kpe_cache;  // [pages, page_size, 64]
  PagedKeys keys;
};

struct MlaOptions {
  float sm_scale;
  bool causal = true;
  // An FP8 cache's values are its codes times these.
  float ckv_scale = 1;
  float kpe_scale = 1;
};

// Enough for any call.
size_t mla_workspace_bytes();

// Request b owns the tokens from qo_indptr[b] to qo_indptr[b + 1] - 1. The results of tokens that
// no request owns are left as they were.
void mla_prefill(const MlaInputs& inputs, const Tensor& qo_indptr, const AttentionState& result,
                 const MlaOptions& options, const Workspace& workspace,
                 const LaunchOptions& launch = {});

// Every request owns the same number of consecutive tokens, usually one.
void mla_decode(const MlaInputs& inputs, const AttentionState& result, const MlaOptions& options,
                const Workspace& workspace, const LaunchOptions& launch = {});

}  // namespace warpmark
