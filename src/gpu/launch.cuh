#pragma once

#include <cuda_runtime.h>

#include <array>
#include <atomic>

#include "core/card.hpp"
#include "core/cuda_check.hpp"
#include "warpmark/tensor.hpp"

namespace warpmark {

struct LaunchShape {
  dim3 grid;
  dim3 block;
  size_t shared_bytes = 0;
  unsigned cluster = 1;  // blocks along x
};

// A limit is a setting of the kernel on one device, so it is raised once for each.
template <auto kKernel>
void raise_launch_limits(const Card& card, const LaunchShape& shape) {
  if (shape.shared_bytes <= 32 * 1024 && shape.cluster <= 8) return;
  static std::atomic<uint64_t> raised_on{0};
  const uint64_t device_bit = uint64_t{1} << (card.ordinal % 64);
  if ((raised_on.load() & device_bit) != 0) return;
  cudaFuncAttributes attributes{};
  check_cuda(cudaFuncGetAttributes(&attributes, kKernel), "loading a kernel");
  const int limit = card.shared_bytes_per_block - static_cast<int>(attributes.sharedSizeBytes);
  check_cuda(cudaFuncSetAttribute(kKernel, cudaFuncAttributeMaxDynamicSharedMemorySize, limit),
             "raising a kernel's shared memory");
  if (card.compute_capability >= 90) {
    check_cuda(cudaFuncSetAttribute(kKernel, cudaFuncAttributeNonPortableClusterSizeAllowed, 1),
               "allowing large clusters");
  }
  raised_on |= device_bit;
}

// How many clusters of this shape the card holds at once; 0 if it cannot run one.
template <auto kKernel>
int resident_clusters(const Card& card, const LaunchShape& shape) {
  raise_launch_limits<kKernel>(card, shape);
  cudaLaunchAttribute attribute{.id = cudaLaunchAttributeClusterDimension};
  attribute.val.clusterDim = {shape.cluster, 1, 1};
  const cudaLaunchConfig_t config{shape.grid, shape.block, shape.shared_bytes,
                                  nullptr,    &attribute,  1};
  int clusters = 0;
  const cudaError_t status = cudaOccupancyMaxActiveClusters(&clusters, kKernel, &config);
  if (status != cudaErrorInvalidClusterSize) check_cuda(status, "counting resident clusters");
  if (status != cudaSuccess) cudaGetLastError();
  return clusters;
}

// Launches kKernel, which must call wait_for_previous_kernel() before it touches global memory.
template <auto kKernel, class... Arguments>
void launch_kernel(const Card& card, const LaunchShape& shape, const LaunchOptions& options,
                   const Arguments&... arguments) {
  raise_launch_limits<kKernel>(card, shape);
  std::array<cudaLaunchAttribute, 2> attributes{};
  cudaLaunchConfig_t config{shape.grid,     shape.block,       shape.shared_bytes,
                            options.stream, attributes.data(), 0};
  if (options.dependent_launch && card.compute_capability >= 90) {
    cudaLaunchAttribute& attribute = attributes[config.numAttrs++];
    attribute.id = cudaLaunchAttributeProgrammaticStreamSerialization;
    attribute.val.programmaticStreamSerializationAllowed = 1;
  }
  if (shape.cluster > 1) {
    cudaLaunchAttribute& attribute = attributes[config.numAttrs++];
    attribute.id = cudaLaunchAttributeClusterDimension;
    attribute.val.clusterDim = {shape.cluster, 1, 1};
  }
  check_cuda(cudaLaunchKernelEx(&config, kKernel, arguments...), "launching a kernel");
}

}  // namespace warpmark
