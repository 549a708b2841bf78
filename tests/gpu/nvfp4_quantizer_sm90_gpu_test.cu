#include <cuda_runtime.h>

#include "core/cuda_check.hpp"
#include "gpu/nvfp4_quantizer.cuh"
#include "support/gpu_test.hpp"

namespace warpmark::gpu {
namespace {

constexpr int kThreads = Nvfp4Quantizer::kScaleCodes;
constexpr uint32_t kBinade = 128;  // bf16 codes

__device__ unsigned mismatches;

// Each CUDA block takes one tensor maximum. Its threads take every block maximum in the 24 binades
// below, and with each every element in the 8 binades below that.
template <bool kSigned>
__global__ void count_mismatches(uint32_t first_largest, uint32_t step) {
  __shared__ Nvfp4Quantizer quantizer;
  const uint32_t largest = first_largest + blockIdx.x * step;
  const auto tensor = Nvfp4TensorScale::from_largest(BFloat16::decode(largest));
  quantizer.build(tensor, threadIdx.x);
  __syncthreads();
  const auto below = [](uint32_t code, uint32_t steps) { return code - min(code, steps); };

  for (uint32_t drop = threadIdx.x; drop < 24 * kBinade; drop += kThreads) {
    for (uint32_t start = 0; start < 8 * kBinade; start += kNvfp4BlockSize - 1) {
      const auto top = [&](int block) { return below(largest, drop + block); };
      const auto element = [&](int block, uint32_t i) {
        const uint32_t place = (i + drop) % kNvfp4BlockSize;
        const uint32_t sign = kSigned && (place + start) % 3 == 0 ? BFloat16::kSignBit : 0;
        return below(top(block), place == 0 ? 0 : start + place) | sign;
      };
      BlockPair blocks;
      for (int block = 0; block < 2; ++block) {
        for (int i = 0; i < BlockPair::kWords; ++i) {
          blocks.words[block][i] = element(block, 2 * i) | element(block, 2 * i + 1) << 16;
        }
      }
      blocks = quantizer.quantize<kSigned>(blocks);
      for (int block = 0; block < 2; ++block) {
        const auto scale = tensor.block_scale(tensor.scale_code(BFloat16::decode(top(block))));
#pragma unroll 1
        for (int i = 0; i < kNvfp4BlockSize; ++i) {
          const float got = BFloat16::decode(blocks.words[block][i / 2] >> (i % 2 * 16));
          if (got != scale.quantize(BFloat16::decode(element(block, i)))) atomicAdd(&mismatches, 1);
        }
      }
    }
  }
}

using Nvfp4QuantizerTest = HopperTest;

TEST_F(Nvfp4QuantizerTest, GivesThePlainRulesValuesForEveryMantissaAndExponentOfTheMaximum) {
  count_mismatches<false><<<kBinade, kThreads>>>(BFloat16::encode(1), 1);
  count_mismatches<true><<<kBinade, kThreads>>>(BFloat16::encode(4), 1);
  count_mismatches<true><<<253, kThreads>>>(0, kBinade + 1);
  unsigned count = 1;
  check_cuda(cudaGetLastError(), "launching the test");
  check_cuda(cudaMemcpyFromSymbol(&count, mismatches, sizeof(count)), "reading the count");
  EXPECT_EQ(count, 0);
}

}  // namespace
}  // namespace warpmark::gpu
