// The first kernel: partial maxima of |key| and |value|. It is bound by reading them, and leaves
// them in L2 for the kernel that quantises them.
#include "gpu/launch.cuh"
#include "gpu/ptx/dependent_launch.cuh"
#include "ops/nvfp4_attention/kernels.hpp"
#include "ops/nvfp4_attention/largest_magnitude.cuh"

namespace warpmark::nvfp4 {
namespace {

__global__ void __launch_bounds__(kScanThreads)
    nvfp4_maxima_kernel(const __grid_constant__ Parameters parameters) {
  // In this order, the next kernel may read the inputs without waiting for this one.
  ptx::wait_for_previous_kernel();
  ptx::allow_next_kernel();

  const Tensor& tensor = blockIdx.y == 0 ? parameters.key : parameters.value;
  const int runs = parameters.shape().key_rows() / kTokenMultiple;
  float largest = 0;
  // Backwards, so that what the next kernel reads first is the freshest in L2.
  for (int run = runs - 1 - blockIdx.x; run >= 0; run -= gridDim.x) {
    largest = fmaxf(largest, largest_in_run(tensor, run));
  }
  largest = block_largest(largest);
  if (threadIdx.x != 0) return;
  parameters.partial_maxima[blockIdx.y * kMaximaParts + blockIdx.x] = largest;
  if (blockIdx.x == 0 && blockIdx.y == 0) *parameters.control = {};
}

}  // namespace

void launch_maxima(const Parameters& parameters, const Card& card, const LaunchOptions& options) {
  launch_kernel<nvfp4_maxima_kernel>(card, {dim3(parameters.plan.maxima_parts, 2), kScanThreads},
                                     options, parameters);
}

}  // namespace warpmark::nvfp4
