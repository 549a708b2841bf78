// Merges the tiles that the wide kernel split. A piece is 64 KB, too much for one SM to gather, so
// this is a second kernel. Every block lists the split tiles, which are often none, and then takes
// four rows at a time, 16 bytes a thread.
#include "gpu/launch.cuh"
#include "gpu/ptx/dependent_launch.cuh"
#include "ops/mla/kernels.hpp"
#include "ops/mla/rows.cuh"
#include "ops/mla/with_types.cuh"

namespace warpmark::mla {
namespace {

constexpr int kThreads = 256;
constexpr int kBlocksPerSm = 3;
constexpr int kBlockRows = kThreads / kOutputChunks;
constexpr int kTileParts = WideTiling::kTileRows / kBlockRows;
static_assert(kMostCtas <= kThreads);

struct SplitTile {
  gpu::WorkItem item;
  int leader;
};

// In the order of their leaders, so that all blocks agree. Returns how many there are.
__device__ __forceinline__ int list_split_tiles(const Params& params,
                                                SplitTile (&tiles)[kMostCtas]) {
  __shared__ int counts[kThreads / 32];
  const int leader = threadIdx.x;
  const gpu::WorkItem item = leader < params.split.workers.value()
                                 ? params.scratch->first_pieces[leader]
                                 : gpu::WorkItem{};
  const uint32_t in_warp = __ballot_sync(~0U, item.rows > 0);
  if (leader % 32 == 0) counts[leader / 32] = __popc(in_warp);
  __syncthreads();
  int index = __popc(in_warp & ((1U << leader % 32) - 1));
  for (int warp = 0; warp < leader / 32; ++warp) index += counts[warp];
  if (item.rows > 0) tiles[index] = {item, leader};
  return __syncthreads_count(item.rows > 0);
}

template <class Element>
__global__ __launch_bounds__(kThreads, kBlocksPerSm) void mla_wide_merge(
    const __grid_constant__ Params params) {
  __shared__ SplitTile tiles[kMostCtas];
  ptx::wait_for_previous_kernel();
  ptx::allow_next_kernel();
  const int parts = list_split_tiles(params, tiles) * kTileParts;
  const int chunk = threadIdx.x % kOutputChunks;
  for (int part = blockIdx.x; part < parts; part += gridDim.x) {
    const SplitTile& tile = tiles[part / kTileParts];
    const int row = part % kTileParts * kBlockRows + threadIdx.x / kOutputChunks;
    if (row >= tile.item.rows) continue;
    const auto source = [&](int piece) {
      return partial_row<WideTiling>(params, tile.leader, piece, row);
    };
    store_merged(final_row(params, tile.item, row), chunk,
                 merge_partials<Element, 8>(tile.item.pieces, chunk, source));
  }
}

}  // namespace

void launch_wide_merge(const Card& card, DType element, const Params& params, Stream stream) {
  const LaunchShape shape{dim3(kBlocksPerSm * card.sm_count), dim3(kThreads)};
  with_element(element, [&]<class Element>() {
    launch_kernel<mla_wide_merge<Element>>(card, shape, {stream, /*dependent_launch=*/true},
                                           params);
  });
}

}  // namespace warpmark::mla
