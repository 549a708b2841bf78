// Every RMSNorm form. Bound by memory: by one DRAM round trip for few rows, by bandwidth for many.
//
// threadIdx.x runs along a row, and y and z over heads and tokens. A thread requests all its packs
// (and, if registers allow, their weights) before it waits for any, keeps them in registers through
// the reduction, and stores only what it loaded itself, so `out` may be an input. A row of several
// warps has a block to itself, one barrier and 128 bytes of shared memory. At most 64 registers.
#include <cuda_fp8.h>

#include "core/dtype.hpp"
#include "core/host_device.hpp"
#include "gpu/half_types.cuh"
#include "gpu/launch.cuh"
#include "gpu/ptx/dependent_launch.cuh"
#include "gpu/ptx/global_memory.cuh"
#include "ops/norm/rmsnorm_kernel.hpp"

#ifndef NORM_VARIANT
#define NORM_VARIANT 0
#endif

namespace warpmark::norm {
namespace {

template <class ElementType, bool kAddsResidual, bool kFp8Output>
struct Form {
  using Element = ElementType;
  static constexpr bool kAdd = kAddsResidual;
  static constexpr bool kFp8 = kFp8Output;
};

template <class F, int kPackElements, int kHeldPacks, bool kStreamedRow = false>
struct Config : F {
  static constexpr int kPack = kPackElements;
  static constexpr int kHeld = kHeldPacks;
  static constexpr bool kStreamed = kStreamedRow;
  static constexpr bool kEarlyWeights = !kStreamed && (kPack == 1 || kHeld <= 2);
};

// kPack neighbouring 16-bit elements as they lie in memory, and as floats.
template <int kPack>
using Stored = std::conditional_t<kPack == 1, uint16_t, uint4>;
template <int kPack>
using Values = std::array<float, kPack>;

template <class Element>
__device__ Values<1> unpack(uint16_t stored) {
  return {gpu::unpack_pair<Element>(stored).x};
}

template <class Element>
__device__ Values<kWidePack> unpack(uint4 stored) {
  const float2 a = gpu::unpack_pair<Element>(stored.x), b = gpu::unpack_pair<Element>(stored.y);
  const float2 c = gpu::unpack_pair<Element>(stored.z), d = gpu::unpack_pair<Element>(stored.w);
  return {a.x, a.y, b.x, b.y, c.x, c.y, d.x, d.y};
}

template <class Element, size_t kPack>
__device__ void store_16bit(std::byte* row, uint32_t pack, const std::array<float, kPack>& values) {
  const auto pair = [&](int i) { return gpu::pack_pair<Element>(values[i], values[i + 1]); };
  if constexpr (kPack == 1) {
    reinterpret_cast<uint16_t*>(row)[pack] = gpu::pack_pair<Element>(values[0], 0);
  } else {
    reinterpret_cast<uint4*>(row)[pack] = {pair(0), pair(2), pair(4), pair(6)};
  }
}

template <__nv_fp8_interpretation_t kFormat, size_t kPack>
__device__ void store_fp8(std::byte* row, uint32_t pack, const std::array<float, kPack>& values) {
  const auto pair = [&](int i) -> uint32_t {
    return __nv_cvt_float2_to_fp8x2({values[i], values[i + 1]}, __NV_SATFINITE, kFormat);
  };
  if constexpr (kPack == 1) {
    reinterpret_cast<uint8_t*>(row)[pack] =
        __nv_cvt_float_to_fp8(values[0], __NV_SATFINITE, kFormat);
  } else {
    reinterpret_cast<uint2*>(row)[pack] = {pair(0) | pair(2) << 16, pair(4) | pair(6) << 16};
  }
}

template <int kPack>
__device__ Stored<kPack> load_activations(const std::byte* row, uint32_t pack) {
  const auto* address = reinterpret_cast<const Stored<kPack>*>(row) + pack;
  if constexpr (kPack == 1 || NORM_VARIANT == 1) {
    return *address;
  } else if constexpr (NORM_VARIANT == 2) {
    return __ldcs(address);
  } else {
    return ptx::load_once(address);
  }
}

// The sum over the blockDim.x threads of a row: a power of two up to 32, or whole warps.
__device__ float sum_over_row(float value) {
  if (blockDim.x <= 32) {
    for (unsigned distance = blockDim.x / 2; distance > 0; distance /= 2) {
      value += __shfl_xor_sync(~0U, value, distance);
    }
    return value;
  }
#pragma unroll
  for (int distance = 16; distance > 0; distance /= 2) {
    value += __shfl_xor_sync(~0U, value, distance);
  }
  __shared__ float4 warp_sums[kMaxThreads / 32 / 4];
  auto* slots = reinterpret_cast<float*>(warp_sums);
  if (threadIdx.x % 32 == 0) slots[threadIdx.x / 32] = value;
  if (threadIdx.x < 32 && threadIdx.x >= blockDim.x / 32) slots[threadIdx.x] = 0;
  __syncthreads();
  const float4 four = warp_sums[threadIdx.x % 8];
  value = (four.x + four.y) + (four.z + four.w);
#pragma unroll
  for (int distance = 4; distance > 0; distance /= 2) {
    value += __shfl_xor_sync(~0U, value, distance);
  }
  return value;
}

template <class C>
__global__ __launch_bounds__(kMaxThreads) void rmsnorm_kernel(const __grid_constant__ Params p) {
  using Element = typename C::Element;
  const uint32_t token = blockIdx.x * blockDim.z + threadIdx.z;
  const uint32_t head = C::kAdd ? 0 : blockIdx.y * blockDim.y + threadIdx.y;
  const auto row_of = [&](const Rows& rows) {
    return rows.data + token * rows.token_stride + head * rows.head_stride;
  };
  // A row past the end has no packs, but its threads still take part in the shuffles.
  const uint32_t packs = token < p.tokens && (C::kAdd || head < p.heads) ? p.packs : 0;
  const auto* weight = reinterpret_cast<const Stored<C::kPack>*>(p.weight);
  const uint32_t sweep = C::kHeld * blockDim.x;

  Values<C::kPack> z[C::kHeld];
  Stored<C::kPack> weights[C::kHeld];
  const auto load = [&](uint32_t first) {
    Stored<C::kPack> x[C::kHeld] = {}, residual[C::kHeld] = {};
#pragma unroll
    for (int i = 0; i < C::kHeld; ++i) {
      const uint32_t pack = first + i * blockDim.x;
      if (pack >= packs) continue;
      x[i] = load_activations<C::kPack>(row_of(p.x), pack);
      if constexpr (C::kAdd) residual[i] = load_activations<C::kPack>(row_of(p.residual), pack);
      if constexpr (C::kEarlyWeights) weights[i] = weight[pack];
    }
#pragma unroll
    for (int i = 0; i < C::kHeld; ++i) {
      z[i] = unpack<Element>(x[i]);
      if constexpr (C::kAdd) {
        const Values<C::kPack> addend = unpack<Element>(residual[i]);
#pragma unroll
        for (int j = 0; j < C::kPack; ++j) z[i][j] += addend[j];
      }
    }
  };

  ptx::allow_next_kernel();
  ptx::wait_for_previous_kernel();
  float divisor = p.scale;
  if (C::kFp8 && p.device_scale != nullptr) divisor *= *p.device_scale;

  float squares[2] = {};
  uint32_t first = threadIdx.x;
  do {
    load(first);
#pragma unroll
    for (int i = 0; i < C::kHeld * C::kPack; ++i) {
      const float value = z[i / C::kPack][i % C::kPack];
      squares[i % 2] += value * value;
    }
  } while (C::kStreamed && (first += sweep) < packs);

  float factor = rsqrtf(sum_over_row(squares[0] + squares[1]) * p.inverse_width + p.eps);
  if constexpr (C::kFp8) factor = __fdividef(factor, divisor);

  first = threadIdx.x;
  do {
    if constexpr (C::kStreamed) load(first);
#pragma unroll
    for (int i = 0; i < C::kHeld; ++i) {
      const uint32_t pack = first + i * blockDim.x;
      if (pack >= packs) continue;
      if (C::kAdd && p.stores_sum) store_16bit<Element>(row_of(p.residual), pack, z[i]);
      Values<C::kPack> result = unpack<Element>(C::kEarlyWeights ? weights[i] : weight[pack]);
#pragma unroll
      for (int j = 0; j < C::kPack; ++j)
        result[j] = z[i][j] * factor * (result[j] + p.weight_offset);
      if constexpr (!C::kFp8) {
        store_16bit<Element>(row_of(p.out), pack, result);
      } else if (p.out_dtype == DType::kFp8E4M3) {
        store_fp8<__NV_E4M3>(row_of(p.out), pack, result);
      } else {
        store_fp8<__NV_E5M2>(row_of(p.out), pack, result);
      }
    }
  } while (C::kStreamed && (first += sweep) < packs);
}

using Launcher = void (*)(const Card&, const LaunchShape&, const LaunchOptions&, const Params&);

template <class C>
constexpr Launcher kLauncher = launch_kernel<rmsnorm_kernel<C>>;

template <class F>
Launcher launcher_for(const Plan& plan) {
  if (plan.pack == 1) {
    return plan.streamed ? kLauncher<Config<F, 1, kHeldSingles, true>>
                         : kLauncher<Config<F, 1, kHeldSingles>>;
  }
  if (plan.streamed) return kLauncher<Config<F, kWidePack, 2, true>>;
  if (plan.held == 1) return kLauncher<Config<F, kWidePack, 1>>;
  if (plan.held == 2) return kLauncher<Config<F, kWidePack, 2>>;
  return kLauncher<Config<F, kWidePack, kMaxHeldWidePacks>>;
}

template <class Element>
Launcher launcher_for(const Params& params, const Plan& plan) {
  const bool fp8 = is_fp8(params.out_dtype);
  if (params.residual.data != nullptr) {
    return fp8 ? launcher_for<Form<Element, true, true>>(plan)
               : launcher_for<Form<Element, true, false>>(plan);
  }
  return fp8 ? launcher_for<Form<Element, false, true>>(plan)
             : launcher_for<Form<Element, false, false>>(plan);
}

}  // namespace

void launch_rmsnorm(const Params& params, const Plan& plan, const Card& card,
                    const LaunchOptions& options) {
  const dim3 block(plan.threads_per_row, plan.heads_per_block, plan.tokens_per_block);
  const dim3 grid(ceil_div(params.tokens, block.z), ceil_div(params.heads, block.y));
  const Launcher launch = params.dtype == DType::kBFloat16
                              ? launcher_for<__nv_bfloat16>(params, plan)
                              : launcher_for<__half>(params, plan);
  launch(card, {grid, block}, options, params);
}

}  // namespace warpmark::norm
