// Merges two attention results. Bound by DRAM: a thread takes 16 bytes of one row.
#include "gpu/attention/merge.cuh"
#include "gpu/launch.cuh"
#include "gpu/ptx/dependent_launch.cuh"
#include "ops/merge_state/merge_kernel.hpp"

namespace warpmark::merge {
namespace {

constexpr int kThreads = 256;
using Piece = gpu::PartialRow<4>;

template <class T>
__global__ __launch_bounds__(kThreads) void merge_two(const __grid_constant__ Params params) {
  const uint32_t index = blockIdx.x * kThreads + threadIdx.x;
  const int row = params.row_chunks.quotient(index);
  const int token = params.heads.quotient(row);
  const int head = params.heads.remainder(row);
  const uint32_t byte = params.row_chunks.remainder(index) * sizeof(Piece::Values);
  const auto values = [&](const gpu::StateRows& state) -> auto& {
    return *reinterpret_cast<Piece::Values*>(state.output.row(token, head, byte));
  };
  const auto lse = [&](const gpu::StateRows& state) -> auto& {
    return *reinterpret_cast<float*>(state.lse.row(token, head));
  };
  ptx::wait_for_previous_kernel();
  ptx::allow_next_kernel();
  if (index >= params.chunks) return;

  gpu::Merger<T, 4> merger;
  merger.template add<2>(0, 2, [&](int side) {
    const gpu::StateRows& state = side == 0 ? params.a : params.b;
    Piece piece{values(state), lse(state)};
    // Other libraries leave anything, NaN included, in a row that saw no key.
    if (piece.lse == -INFINITY) piece.values = {};
    return piece;
  });
  const Piece merged = merger.result();
  values(params.merged) = merged.values;
  if (byte == 0 && params.merged.lse.data != nullptr) lse(params.merged) = merged.lse;
}

}  // namespace

void launch_merge(const Card& card, DType dtype, const Params& params,
                  const LaunchOptions& options) {
  const LaunchShape shape{dim3(ceil_div<unsigned>(params.chunks, kThreads)), dim3(kThreads)};
  if (dtype == DType::kBFloat16) {
    launch_kernel<merge_two<__nv_bfloat16>>(card, shape, options, params);
  } else {
    launch_kernel<merge_two<__half>>(card, shape, options, params);
  }
}

}  // namespace warpmark::merge
