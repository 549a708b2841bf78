#include <fmt/format.h>

#include "core/arguments.hpp"
#include "core/build_config.hpp"
#include "ops/nvfp4_attention/kernels.hpp"
#include "warpmark/nvfp4_attention.hpp"

namespace warpmark {
namespace nvfp4 {

Shape checked_shape(const Tensor& query, const Tensor& key) {
  require_shape("query", query, {kAnyLength, kAnyLength, kAnyLength, kHeadSize});
  const int64_t heads = query.shape[1];
  const int64_t tokens = query.shape[2];
  require_shape("key", key, {query.shape[0], kAnyLength, tokens, kHeadSize});
  const int64_t kv_heads = key.shape[1];
  if (tokens % kTokenMultiple != 0) {
    reject_argument(
        "query", fmt::format("must have a multiple of {} tokens, not {}", kTokenMultiple, tokens));
  }
  if (kv_heads == 0 || heads % kv_heads != 0) {
    reject_argument("query", fmt::format("has {} heads, which is no multiple of the key's {}",
                                         heads, kv_heads));
  }
  // Rows are counted in 32 bits. This many would need 512 GiB for the queries alone.
  const auto at_least_one = [](int64_t length) {
    return std::max(static_cast<double>(length), 1.0);
  };
  if (at_least_one(query.shape[0]) * at_least_one(std::max(heads, kv_heads)) *
          at_least_one(tokens) >
      INT32_MAX) {
    throw Unsupported(fmt::format("nvfp4_attention takes fewer than 2^31 query rows, not shape {}",
                                  shape_text(query)));
  }
  return {static_cast<int>(query.shape[0]), static_cast<int>(heads), static_cast<int>(kv_heads),
          static_cast<int>(tokens)};
}

}  // namespace nvfp4

namespace {

void require_operand(std::string_view name, const Tensor& tensor,
                     std::initializer_list<int64_t> shape, bool written = false) {
  require_dtype(name, tensor, {DType::kBFloat16});
  require_shape(name, tensor, shape);
  require_unit_stride(name, tensor);
  require_rows_aligned(name, tensor, 16);
  for (int axis = 0; axis < tensor.rank && tensor.elements() > 0; ++axis) {
    if (tensor.shape.at(axis) > 1 && tensor.strides.at(axis) < (written ? 1 : 0)) {
      reject_argument(name,
                      written ? "must have positive strides" : "must have no negative stride");
    }
  }
}

template <class Part>
Part* part_of(const Workspace& workspace, size_t offset) {
  return reinterpret_cast<Part*>(static_cast<std::byte*>(workspace.data) + offset);
}

}  // namespace

size_t nvfp4_attention_workspace_bytes(const Tensor& query, const Tensor& key) {
  const nvfp4::Shape shape = nvfp4::checked_shape(query, key);
  return shape.query_rows() == 0 ? 0 : nvfp4::workspace_layout(shape).bytes;
}

void nvfp4_attention(const Tensor& query, const Tensor& key, const Tensor& value,
                     const Tensor& mask, const Tensor& output, const Tensor& weights,
                     const Workspace& workspace, const LaunchOptions& launch) {
  using namespace nvfp4;
  const Shape shape = checked_shape(query, key);
  const auto [batch, heads, kv_heads, tokens] = shape;
  require_operand("query", query, {batch, heads, tokens, kHeadSize});
  require_operand("key", key, {batch, kv_heads, tokens, kHeadSize});
  require_operand("value", value, {batch, kv_heads, tokens, kHeadSize});
  require_operand("mask", mask, {batch, 1, tokens, tokens});
  require_operand("output", output, {batch, heads, tokens, kHeadSize}, true);
  require_operand("weights", weights, {batch, heads, tokens, tokens}, true);
  if (launch.batch_invariant) {
    throw Unsupported(
        "nvfp4_attention has no batch-invariant mode: its scales come from the whole batch");
  }
  if (shape.query_rows() == 0) return;
  const WorkspaceLayout layout = workspace_layout(shape);
  require_workspace(workspace, layout.bytes);
  const Card& card = current_card();
  require_card(card, "nvfp4_attention", 90, 90);

  const Parameters parameters{.query = query,
                              .key = key,
                              .value = value,
                              .mask = mask,
                              .output = output,
                              .weights = weights,
                              .plan = make_plan(shape, card),
                              .control = part_of<Control>(workspace, layout.control),
                              .partial_maxima = part_of<float>(workspace, layout.partial_maxima),
                              .packed = part_of<uint16_t>(workspace, layout.packed),
                              .summaries = part_of<TileSummary>(workspace, layout.summaries),
                              .statistics = part_of<RowStatistics>(workspace, layout.statistics)};
  if constexpr (kBuiltWithCuda) {
    const LaunchOptions chained{.stream = launch.stream, .dependent_launch = true};
    launch_maxima(parameters, card, launch);
    launch_prepare(parameters, card, chained);
    launch_attention(parameters, card, chained);
  }
}

}  // namespace warpmark
