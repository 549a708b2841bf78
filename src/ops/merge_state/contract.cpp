#include "ops/merge_state/reference.hpp"
#include "ops/operator.hpp"

namespace warpmark {
namespace {

AttentionState state_at(std::span<const Tensor> tensors, size_t index) {
  return {tensors[2 * index], tensors[2 * index + 1]};
}

Problem describe(const Axes& axes, uint64_t /*seed*/) {
  constexpr float kLseDeviation = 3;
  const int64_t tokens = axes.integer("seq_len");
  const int64_t heads = axes.integer("num_heads");
  const TensorSpec output{
      dense_layout(axes.dtype("input_dtype"), {tokens, heads, axes.integer("head_dim")}),
      normal_fill()};
  const TensorSpec lse{dense_layout(DType::kFloat32, {tokens, heads}),
                       normal_fill(kLseDeviation),
                       {.scaled_to_row = false}};
  const auto elements = static_cast<double>(output.layout.elements());
  return {.tensors = {output, lse, output, lse, output, lse},
          .rows = tokens * heads,
          .flops = 3 * elements,
          .bytes = 3 * (2 * elements + 4 * static_cast<double>(tokens * heads))};
}

}  // namespace

std::vector<Operator> merge_state_operators() {
  return {{.name = "merge_state",
           .summary = "combines attention results over two sets of keys by their base-2 lse",
           .axes = {{.name = "seq_len", .help = "tokens", .minimum = 1},
                    {.name = "num_heads", .help = "rows a token", .minimum = 1},
                    {.name = "head_dim", .help = "elements a row", .minimum = 1},
                    {"input_dtype",
                     AxisKind::kText,
                     "dtype of the rows",
                     "bfloat16",
                     false,
                     0,
                     {"bfloat16", "float16"}}},
           .tensors = {{"v_a", Role::kInput, "tokens heads width"},
                       {"s_a", Role::kInput, "tokens heads"},
                       {"v_b", Role::kInput, "tokens heads width"},
                       {"s_b", Role::kInput, "tokens heads"},
                       {"v", Role::kOutput, "tokens heads width", "v_a"},
                       {"s", Role::kOutput, "tokens heads", "float32"}},
           .describe = describe,
           .reference =
               [](const Call& call, const ReferenceJob& job) {
                 merge::reference(state_at(call.tensors, 0), state_at(call.tensors, 1),
                                  state_at(job.results, 2), job);
               },
           .tuned =
               [](const Call& call) {
                 merge_state(state_at(call.tensors, 0), state_at(call.tensors, 1),
                             state_at(call.tensors, 2), call.launch);
               }}};
}

}  // namespace warpmark
