// The second kernel does three independent jobs, so that one's arithmetic and latency hide under
// another's reads. Its blocks quantise keys and values, summarise the mask, and find the
// queries' largest magnitude. Each reads its input before it waits for the first kernel.
#include "gpu/launch.cuh"
#include "gpu/ptx/dependent_launch.cuh"
#include "ops/nvfp4_attention/kernels.hpp"
#include "ops/nvfp4_attention/largest_magnitude.cuh"
#include "ops/nvfp4_attention/pack_tiles.cuh"
#include "ops/nvfp4_attention/scan_mask.cuh"

namespace warpmark::nvfp4 {
namespace {

__global__ void __launch_bounds__(kScanThreads, 4)
    nvfp4_prepare_kernel(const __grid_constant__ Parameters parameters, uint32_t pack_blocks,
                         uint32_t pack_share, uint32_t mask_blocks) {
  ptx::allow_next_kernel();
  // The share is a fraction of 2^32, so the product's high word counts the packing blocks so far.
  const uint32_t packed = min(__umulhi(blockIdx.x, pack_share), pack_blocks);
  const uint32_t other = blockIdx.x - packed;
  if (packed < pack_blocks && __umulhi(blockIdx.x + 1, pack_share) > packed) {
    pack_tiles(parameters, packed);
  } else if (other < mask_blocks) {
    scan_mask(parameters, other);
  } else {
    // Backwards, so that the queries that attention reads first are the freshest in L2.
    const float largest =
        block_largest(largest_in_run(parameters.query, gridDim.x - pack_blocks - 1 - other));
    if (threadIdx.x != 0) return;
    ptx::wait_for_previous_kernel();
    raise_to(&parameters.control->largest_query, largest);
  }
}

}  // namespace

void launch_prepare(const Parameters& parameters, const Card& card, const LaunchOptions& options) {
  const Shape& shape = parameters.shape();
  const uint32_t pack_blocks = shape.key_rows() / kTileSize;
  const uint32_t mask_blocks = shape.batch * shape.tokens / kStripRows;
  const uint32_t query_blocks = shape.query_rows() / kTokenMultiple;
  const uint32_t blocks = pack_blocks + mask_blocks + query_blocks;
  // Packing is arithmetic and the rest is reading, so they are mixed, with packing a little ahead.
  // On an H100 that takes 3 to 6 us off packing first, from 4096 tokens in the batch up.
  const auto pack_share = static_cast<uint32_t>(1.1 * pack_blocks / blocks * 0x1p32);
  launch_kernel<nvfp4_prepare_kernel>(card, {blocks, kScanThreads}, options, parameters,
                                      pack_blocks, pack_share, mask_blocks);
}

}  // namespace warpmark::nvfp4
