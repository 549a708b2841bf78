#include "core/arguments.hpp"
#include "core/build_config.hpp"
#include "ops/merge_state/merge_kernel.hpp"
#include "warpmark/attention.hpp"

namespace warpmark {

void merge_state(const AttentionState& a, const AttentionState& b, const AttentionState& merged,
                 const LaunchOptions& launch) {
  constexpr int64_t kChunkElements = 8;
  const Tensor& model = a.output;
  require_dtype("v_a", model, {DType::kBFloat16, DType::kFloat16});
  require_shape("v_a", model, {kAnyLength, kAnyLength, kAnyLength});
  if (model.width() % kChunkElements != 0) reject_argument("v_a", "must be a multiple of 8 wide");
  if (model.elements() / kChunkElements > INT32_MAX)
    reject_argument("v_a", "must have under 2^34 elements");
  merge::Params params{gpu::state_rows("v_a", "s_a", a, model, false),
                       gpu::state_rows("v_b", "s_b", b, model, false),
                       gpu::state_rows("v", "s", merged, model, true)};
  if (model.elements() == 0) return;
  // Many threads read a row's lse, at any time.
  if (merged.lse.data == a.lse.data || merged.lse.data == b.lse.data) {
    reject_argument("s", "cannot be s_a or s_b");
  }
  params.heads = gpu::FastDivisor(static_cast<int>(model.shape[1]));
  params.row_chunks = gpu::FastDivisor(static_cast<int>(model.width() / kChunkElements));
  params.chunks = static_cast<int>(model.elements() / kChunkElements);

  const Card& card = current_card();
  require_card(card, "merge_state", 80);
  if constexpr (kBuiltWithCuda) merge::launch_merge(card, model.dtype, params, launch);
}

}  // namespace warpmark
