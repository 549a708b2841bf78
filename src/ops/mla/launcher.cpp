#include <cmath>
#include <map>
#include <mutex>
#include <numbers>

#include "core/arguments.hpp"
#include "core/build_config.hpp"
#include "gpu/attention/arguments.hpp"
#include "ops/mla/kernels.hpp"
#include "ops/mla/plan.hpp"
#include "warpmark/mla.hpp"

namespace warpmark {
namespace {

constexpr int64_t kMostRows = int64_t{1} << 30;
// The rope part is widened to 16 bits times this ratio, and 448 * 128 still fits float16.
constexpr float kMostScaleRatio = 128;

void validate_tensors(const MlaInputs& inputs) {
  const Tensor& queries = inputs.q_nope;
  const Tensor& cache = inputs.ckv_cache;
  require_dtype("q_nope", queries, {DType::kBFloat16, DType::kFloat16});
  require_shape("q_nope", queries, {kAnyLength, kAnyLength, mla::kLatentWidth});
  require_dtype("q_pe", inputs.q_pe, {queries.dtype});
  require_shape("q_pe", inputs.q_pe, {queries.shape[0], queries.shape[1], mla::kRopeWidth});
  require_dtype("ckv_cache", cache, {queries.dtype, DType::kFp8E4M3});
  require_shape("ckv_cache", cache, {kAnyLength, kAnyLength, mla::kLatentWidth});
  require_dtype("kpe_cache", inputs.kpe_cache, {cache.dtype});
  require_shape("kpe_cache", inputs.kpe_cache, {cache.shape[0], cache.shape[1], mla::kRopeWidth});
  if (queries.shape[0] * round_up<int64_t>(queries.shape[1], mla::NarrowTiling::kTileRows) >=
      kMostRows) {
    reject_argument("q_nope", "must have fewer than 2^30 rows");
  }
}

void validate_scales(const MlaOptions& options, DType queries, bool fp8_cache) {
  if (!std::isfinite(options.sm_scale)) reject_argument("sm_scale", "must be finite");
  if (!fp8_cache && (options.ckv_scale != 1 || options.kpe_scale != 1)) {
    reject_argument("ckv_scale", "and kpe_scale apply only to an FP8 cache");
  }
  for (const float scale : {options.ckv_scale, options.kpe_scale}) {
    if (!std::isnormal(scale) || scale < 0) {
      reject_argument("ckv_scale", "and kpe_scale must be finite and positive");
    }
  }
  if (queries == DType::kFloat16 && options.kpe_scale > kMostScaleRatio * options.ckv_scale) {
    reject_argument("kpe_scale", "may be at most 128 times ckv_scale with float16 queries");
  }
}

mla::Shape shape_of(const MlaInputs& inputs, const gpu::Batch& batch, const LaunchOptions& launch) {
  const Tensor& table = inputs.keys.block_table;
  const int64_t page_size = batch.table.page_size.value();
  const int64_t request_keys = page_size * (table.present() ? table.shape[1] : batch.table.entries);
  return {.requests = batch.requests,
          .tokens = batch.tokens,
          .heads = static_cast<int>(inputs.q_nope.shape[1]),
          .page_size = static_cast<int>(page_size),
          .most_keys = table.present() ? request_keys * batch.requests : request_keys,
          .most_request_keys = request_keys,
          .decode = batch.query_offsets == nullptr,
          .batch_invariant = launch.batch_invariant};
}

// Clusters cannot span the card's groups of SMs, whose sizes differ from card to card.
const mla::ClusterCapacity& cluster_capacity([[maybe_unused]] const Card& card) {
  static std::mutex mutex;
  static std::map<int, mla::ClusterCapacity> by_device;
  const std::scoped_lock lock(mutex);
  if (const auto known = by_device.find(card.ordinal); known != by_device.end())
    return known->second;
  mla::ClusterCapacity capacity{0, card.sm_count};
  if constexpr (kBuiltWithCuda) {
    for (const int size : mla::kClusterSizes)
      capacity[size] = mla::narrow_clusters_resident(card, size);
  }
  return by_device[card.ordinal] = capacity;
}

void run_mla(const MlaInputs& inputs, const Tensor* qo_indptr, const AttentionState& result,
             const MlaOptions& options, const Workspace& workspace, const LaunchOptions& launch) {
  validate_tensors(inputs);
  const mla::KernelTypes types{inputs.q_nope.dtype, inputs.ckv_cache.dtype == DType::kFp8E4M3};
  validate_scales(options, types.element, types.fp8_cache);
  const gpu::StateRows rows = gpu::state_rows("output", "lse", result, inputs.q_nope, true);
  mla::Params params{
      .batch = gpu::make_batch(inputs.keys, qo_indptr, inputs.q_nope.shape[0],
                               inputs.ckv_cache.shape[1]),
      .heads = static_cast<int>(inputs.q_nope.shape[1]),
      .query_latent = gpu::vector_rows("q_nope", inputs.q_nope),
      .query_rope = gpu::vector_rows("q_pe", inputs.q_pe),
      .cache_latent = gpu::vector_rows("ckv_cache", inputs.ckv_cache),
      .cache_rope = gpu::vector_rows("kpe_cache", inputs.kpe_cache),
      .output = rows.output,
      .lse = rows.lse,
      .scratch = static_cast<mla::Scratch*>(workspace.data),
      .score_scale = static_cast<float>(std::numbers::log2e * options.sm_scale * options.ckv_scale),
      .output_scale = options.ckv_scale,
      .rope_scale = options.kpe_scale / options.ckv_scale};
  require_workspace(workspace, mla_workspace_bytes());
  if (inputs.q_nope.elements() == 0 || params.batch.requests == 0) return;

  const Card& card = current_card();
  require_card(card, "MLA", 90, 90);
  const mla::Plan plan =
      mla::make_plan(shape_of(inputs, params.batch, launch), card, cluster_capacity(card));
  params.batch.causal = options.causal;
  params.batch.token_rows = gpu::FastDivisor(plan.token_rows);
  params.team_size = gpu::FastDivisor(plan.team_size);
  params.split = plan.split;
  params.block_heads = plan.block_heads;
  params.first_band = plan.first_band;
  params.stagger_clocks = plan.stagger_clocks;
  params.guess = gpu::make_guess(params.batch, plan.likely);
  if constexpr (kBuiltWithCuda) {
    if (plan.kernel == mla::Kernel::kNarrow)
      return mla::launch_narrow(card, types, plan.team, params, launch);
    mla::launch_wide(card, types, params, launch);
    if (plan.split.enabled) mla::launch_wide_merge(card, types.element, params, launch.stream);
  }
}

}  // namespace

size_t mla_workspace_bytes() {
  return sizeof(mla::Scratch);
}

void mla_prefill(const MlaInputs& inputs, const Tensor& qo_indptr, const AttentionState& result,
                 const MlaOptions& options, const Workspace& workspace,
                 const LaunchOptions& launch) {
  run_mla(inputs, &qo_indptr, result, options, workspace, launch);
}

void mla_decode(const MlaInputs& inputs, const AttentionState& result, const MlaOptions& options,
                const Workspace& workspace, const LaunchOptions& launch) {
  run_mla(inputs, nullptr, result, options, workspace, launch);
}

}  // namespace warpmark
