// Merges the tiles that the wide kernel split. A piece is 64 KB, too much for one SM to gather, so
// this is a second kernel: a thread takes 16 bytes of one row of the tile that a worker began.
#include "gpu/launch.cuh"
#include "gpu/ptx/dependent_launch.cuh"
#include "ops/mla/kernels.hpp"
#include "ops/mla/rows.cuh"
#include "ops/mla/with_types.cuh"

namespace warpmark::mla {
namespace {

constexpr int kThreads = 256;
constexpr int kBlockRows = kThreads / kOutputChunks;

template <class Element>
__global__ __launch_bounds__(kThreads) void mla_wide_merge(const __grid_constant__ Params params) {
  ptx::wait_for_previous_kernel();
  ptx::allow_next_kernel();
  const int leader = blockIdx.y;
  const gpu::WorkItem item = params.scratch->first_pieces[leader];
  const int row = blockIdx.x * kBlockRows + threadIdx.x / kOutputChunks;
  const int chunk = threadIdx.x % kOutputChunks;
  if (row >= item.rows) return;
  const auto source = [&](int piece) {
    return partial_row<WideTiling>(params, leader, piece, row);
  };
  store_merged(final_row(params, item, row), chunk,
               merge_partials<Element, 8>(item.pieces, chunk, source));
}

}  // namespace

void launch_wide_merge(const Card& card, DType element, const Params& params, Stream stream) {
  const LaunchShape shape{dim3(WideTiling::kTileRows / kBlockRows, params.split.workers.value()),
                          dim3(kThreads)};
  with_element(element, [&]<class Element>() {
    launch_kernel<mla_wide_merge<Element>>(card, shape, {stream, /*dependent_launch=*/true},
                                           params);
  });
}

}  // namespace warpmark::mla
