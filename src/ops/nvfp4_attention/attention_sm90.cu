// The third kernel: scores, softmax, the probability matrix and the output.
//
// Bound: about 29 instructions and three products for each score that the mask leaves, and under a
// causal mask equally the writing of the probabilities (docs/nvfp4-attention.md).
// Tiles: 64 tokens by 64 keys. Scores are computed twice, as shared memory cannot keep them.
// Roles, in one persistent block an SM:
//   warps 0-11    three math warpgroups of 160 registers. In the output pass they have none to
//                 spare for overlapping their own products, and fill each other's gaps
//   warp 12       the loader
//   warps 13-15   fillers
// Barriers: every math warp waits for and releases every slot of the ring, in order, whether or not
// it reads it. The fillers get their items through a second ring.
// Shared memory: 11 slots of 16 KB, 48 KB of staging for stores, and 2 KB of scale tables.
#include "gpu/launch.cuh"
#include "gpu/ptx/dependent_launch.cuh"
#include "gpu/ptx/register_budget.cuh"
#include "gpu/tensor_map.hpp"
#include "ops/nvfp4_attention/attention_filler.cuh"
#include "ops/nvfp4_attention/attention_loader.cuh"
#include "ops/nvfp4_attention/attention_math.cuh"

namespace warpmark::nvfp4 {
namespace {

constexpr int kThreads = 32 * (kMathWarps + 4);
constexpr int kMathRegisters = 160;
constexpr int kSupportRegisters = 32;
static_assert(128 * (kItemUnits * kMathRegisters + kSupportRegisters) <= 64 * 1024);
static_assert(kItemUnits == 3, "the last warpgroup is a loader and a filler for each unit");
static_assert(sizeof(AttentionStorage) <= Card{}.shared_bytes_per_block);

__global__ void __launch_bounds__(kThreads, 1)
    nvfp4_attention_kernel(const __grid_constant__ Parameters parameters,
                           const __grid_constant__ TensorMaps maps) {
  extern __shared__ __align__(1024) AttentionStorage shared[];
  AttentionStorage& storage = shared[0];
  storage.ring.init(1, 32 * kMathWarps);
  storage.fill_ring.init(1, kFillerThreads);
  if (threadIdx.x == 32) {
    storage.query_scales_ready.init(kFillerThreads);
    storage.weight_scales_ready.init(kFillerThreads);
    for (const CUtensorMap* map : {&maps.query, &maps.mask, &maps.weights, &maps.output}) {
      ptx::prefetch_tensor_map(*map);
    }
  }
  gpu::fence_async_proxy();
  __syncthreads();
  ptx::allow_next_kernel();

  const int warp = __shfl_sync(~0U, threadIdx.x / 32, 0);
  if (warp < kMathWarps) {
    ptx::grow_registers_to<kMathRegisters>();
    ptx::wait_for_previous_kernel();
    MathWarpgroup(parameters, maps, storage, warp).run();
  } else {
    ptx::shrink_registers_to<kSupportRegisters>();
    ptx::wait_for_previous_kernel();
    if (warp == kMathWarps) {
      Loader(parameters, maps, storage).run();
    } else {
      run_filler(parameters, storage, warp - kMathWarps - 1);
    }
  }
}

}  // namespace

void launch_attention(const Parameters& parameters, const Card& card,
                      const LaunchOptions& options) {
  const TensorMaps maps{.query = gpu::slab_map(parameters.query, kTileSize),
                        .mask = gpu::slab_map(parameters.mask, kTileSize),
                        .output = gpu::slab_map(parameters.output, kWarpRows),
                        .weights = gpu::slab_map(parameters.weights, kWarpRows)};
  launch_kernel<nvfp4_attention_kernel>(
      card, {dim3(parameters.plan.attention_blocks), kThreads, sizeof(AttentionStorage)}, options,
      parameters, maps);
}

}  // namespace warpmark::nvfp4
