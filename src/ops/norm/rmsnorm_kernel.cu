// Every RMSNorm form. Bound by memory: by one DRAM round trip for few rows, by bandwidth for many.
//
// threadIdx.x runs along a row, and y and z over heads and tokens. A thread requests all its packs
// and their weights before it waits for any, keeps them in registers through the sum, and stores
// only what it loaded itself, so `out` may be an input. Rows of several warps meet at one barrier,
// in 128 bytes of shared memory. At most 64 registers.
//
// With few rows each instruction on the way adds to the time, so the path has no branch. Across
// one, ptxas also puts the weights' loads off until after the sum.
#include <cuda_fp8.h>

#include "core/dtype.hpp"
#include "core/host_device.hpp"
#include "gpu/half_types.cuh"
#include "gpu/launch.cuh"
#include "gpu/ptx/dependent_launch.cuh"
#include "gpu/ptx/global_memory.cuh"
#include "ops/norm/rmsnorm_kernel.hpp"

namespace warpmark::norm {
namespace {

template <class ElementType, Residual kResidual, bool kFp8Output>
struct Form {
  using Element = ElementType;
  static constexpr bool kAdds = kResidual != Residual::kNone;
  static constexpr bool kStoresSum = kResidual == Residual::kUpdated;
  static constexpr bool kFp8 = kFp8Output;
};

template <class F, int kPackElements, int kPacksAThread, Reach kReach, bool kTwinBlocks>
struct Config : F {
  static constexpr int kPack = kPackElements;
  static constexpr int kHeld = kPacksAThread;
  static constexpr bool kInWarp = kReach == Reach::kWarp;
  static constexpr bool kTwins = kTwinBlocks;
  static constexpr int kWarps = kReach == Reach::kFewWarps ? kFewWarpsLimit : kMaxThreads / 32;
  static constexpr bool kStreamed = kReach == Reach::kStreamed;
  static constexpr int kFinished = kTwins ? 1 : kHeld;  // packs that a thread stores
  static_assert(!kTwins || kHeld == 2);

  // Neighbouring 16-bit elements as they lie in memory, and as floats.
  using Stored = std::conditional_t<kPack == 1, uint16_t, uint4>;
  using Values = std::array<float, kPack>;
};

template <class Element>
__device__ std::array<float, 1> unpack(uint16_t stored) {
  return {gpu::unpack_pair<Element>(stored).x};
}

template <class Element>
__device__ std::array<float, kWidePack> unpack(uint4 stored) {
  const float2 a = gpu::unpack_pair<Element>(stored.x), b = gpu::unpack_pair<Element>(stored.y);
  const float2 c = gpu::unpack_pair<Element>(stored.z), d = gpu::unpack_pair<Element>(stored.w);
  return {a.x, a.y, b.x, b.y, c.x, c.y, d.x, d.y};
}

template <class C>
__device__ void store_16bit(bool wanted, std::byte* row, uint32_t pack,
                            const typename C::Values& values) {
  using Element = typename C::Element;
  auto* address = reinterpret_cast<typename C::Stored*>(row) + pack;
  if constexpr (C::kPack == 1) {
    if (wanted) *address = gpu::pack_pair<Element>(values[0], 0);
  } else {
    const auto pair = [&](int i) { return gpu::pack_pair<Element>(values[i], values[i + 1]); };
    ptx::store_if(wanted, address, {pair(0), pair(2), pair(4), pair(6)});
  }
}

template <class C>
__device__ void store_fp8(bool wanted, DType dtype, std::byte* row, uint32_t pack,
                          const typename C::Values& values) {
  const auto pair = [&](int i) -> uint32_t {
    const float2 both{values[i], values[(i + 1) % C::kPack]};
    const auto e4m3 = __nv_cvt_float2_to_fp8x2(both, __NV_SATFINITE, __NV_E4M3);
    const auto e5m2 = __nv_cvt_float2_to_fp8x2(both, __NV_SATFINITE, __NV_E5M2);
    return dtype == DType::kFp8E4M3 ? e4m3 : e5m2;
  };
  if constexpr (C::kPack == 1) {
    if (wanted) reinterpret_cast<uint8_t*>(row)[pack] = pair(0);
  } else {
    ptx::store_if(wanted, reinterpret_cast<uint2*>(row) + pack,
                  {pair(0) | pair(2) << 16, pair(4) | pair(6) << 16});
  }
}

// Over each group of `lanes`, a power of two up to kMostLanes.
template <unsigned kMostLanes = 32>
__device__ float sum_over_lanes(float value, unsigned lanes = kMostLanes) {
#pragma unroll
  for (unsigned distance = kMostLanes / 2; distance > 0; distance /= 2) {
    const float other = __shfl_xor_sync(~0U, value, distance);
    value += distance < lanes ? other : 0;
  }
  return value;
}

// Over the warps of one row of the block, which has kSlots to put their sums in.
template <unsigned kSlots>
__device__ float sum_over_warps(float value, unsigned row_in_block) {
  __shared__ float4 warp_sums[kMaxThreads / 32 / 4];
  float4* fours = warp_sums + (kSlots < 32 ? row_in_block * (kSlots / 4) : 0);
  const bool pads = threadIdx.x >= blockDim.x / 32 && threadIdx.x < kSlots;
  value = sum_over_lanes(value);
  reinterpret_cast<float*>(fours)[pads ? threadIdx.x : threadIdx.x / 32] = pads ? 0 : value;
  __syncthreads();
  fours += threadIdx.x % (kSlots / 8) * 2;
  const float4 a = fours[0], b = fours[1];
  return sum_over_lanes<kSlots / 8>(((a.x + a.y) + (a.z + a.w)) + ((b.x + b.y) + (b.z + b.w)));
}

// The 1 stops ptxas from saving registers by putting loads off.
template <class C>
__global__ __launch_bounds__(kMaxThreads, 1) void rmsnorm_kernel(const __grid_constant__ Params p) {
  using Element = typename C::Element;
  using Stored = typename C::Stored;
  const uint32_t token = C::kTwins ? blockIdx.x : blockIdx.x * blockDim.z + threadIdx.z;
  const uint32_t head = C::kAdds ? 0 : blockIdx.y * blockDim.y + threadIdx.y;
  const auto row_of = [&](const Rows& rows) {
    return rows.data + token * rows.token_stride + head * rows.head_stride;
  };
  // A row past the end has no packs, but its threads still take part in the sums.
  const uint32_t packs =
      C::kTwins || (token < p.tokens && (C::kAdds || head < p.heads)) ? p.packs : 0;

  // A warp takes kHeld runs of 32 packs. A twin takes the run that it will finish first.
  const uint32_t own_first = threadIdx.x + threadIdx.x / 32 * 32 * (C::kHeld - 1);
  uint32_t first = own_first;
  const auto pack_of = [&](int i) { return first + 32 * (C::kTwins ? i ^ blockIdx.z : i); };
  const auto next_sweep = [&] { return C::kStreamed && (first += C::kHeld * blockDim.x) < packs; };
  const auto request = [&](const std::byte* row, int i) {
    return ptx::load_if(pack_of(i) < packs, reinterpret_cast<const Stored*>(row) + pack_of(i));
  };

  typename C::Values z[C::kHeld];
  Stored weights[C::kFinished];
  const auto load = [&](bool with_weights) {
  // Weights go first: they are needed last, so nothing else would keep their loads early.
#pragma unroll
    for (int i = 0; i < C::kFinished; ++i) {
      if (with_weights) weights[i] = request(p.weight, i);
    }
    Stored x[C::kHeld], residual[C::kHeld];
#pragma unroll
    for (int i = 0; i < C::kHeld; ++i) {
      x[i] = request(row_of(p.x), i);
      if constexpr (C::kAdds) residual[i] = request(row_of(p.residual), i);
    }
#pragma unroll
    for (int i = 0; i < C::kHeld; ++i) {
      z[i] = unpack<Element>(x[i]);
      if constexpr (C::kAdds) {
        const typename C::Values addend = unpack<Element>(residual[i]);
#pragma unroll
        for (int j = 0; j < C::kPack; ++j) z[i][j] += addend[j];
      }
      if (C::kStoresSum && with_weights) {
        store_16bit<C>(pack_of(i) < packs, row_of(p.residual), pack_of(i), z[i]);
      }
    }
  };

  ptx::allow_next_kernel();
  ptx::wait_for_previous_kernel();
  const bool scaled_on_device = C::kFp8 && p.device_scale != nullptr;
  const float device_scale = C::kFp8 ? ptx::load_if(scaled_on_device, p.device_scale) : 0;

  // Two sums that are added last, so that twins get the bits that one block would.
  float squares[2] = {};
  do {
    load(!C::kStreamed);
#pragma unroll
    for (int i = 0; i < C::kHeld; ++i) {
#pragma unroll
      for (const float value : z[i]) squares[i % 2] = fmaf(value, value, squares[i % 2]);
    }
  } while (next_sweep());
  const float own = C::kHeld == 1 ? squares[0] : squares[0] + squares[1];
  const unsigned row_in_block = C::kTwins ? 0 : threadIdx.z * blockDim.y + threadIdx.y;
  const float total = C::kInWarp ? sum_over_lanes(own, C::kHeld == 1 ? blockDim.x : 32)
                                 : sum_over_warps<C::kWarps>(own, row_in_block);
  float factor = rsqrtf(fmaf(total, p.inverse_width, p.eps));
  if constexpr (C::kFp8)
    factor = __fdividef(factor, p.scale * (scaled_on_device ? device_scale : 1));
  const float offset = factor * p.weight_offset;

  first = own_first;
  do {
    if constexpr (C::kStreamed) load(true);
#pragma unroll
    for (int i = 0; i < C::kFinished; ++i) {
      typename C::Values result = unpack<Element>(weights[i]);
#pragma unroll
      for (int j = 0; j < C::kPack; ++j) result[j] = z[i][j] * fmaf(result[j], factor, offset);
      const bool wanted = pack_of(i) < packs;
      if constexpr (C::kFp8) {
        store_fp8<C>(wanted, p.out_dtype, row_of(p.out), pack_of(i), result);
      } else {
        store_16bit<C>(wanted, row_of(p.out), pack_of(i), result);
      }
    }
  } while (next_sweep());
}

using Launcher = void (*)(const Card&, const LaunchShape&, const LaunchOptions&, const Params&);

template <class F, int kPack, int kHeld, Reach kReach, bool kTwins = false>
constexpr Launcher kLauncher =
    launch_kernel<rmsnorm_kernel<Config<F, kPack, kHeld, kReach, kTwins>>>;

template <class F, Reach kReach>
Launcher block_launcher(const Plan& plan) {
  // A form that stores the sum writes an input, so it has no twins to compile.
  return plan.twins ? kLauncher<F, kWidePack, kHeldPacks, kReach, !F::kStoresSum>
                    : kLauncher<F, kWidePack, kHeldPacks, kReach>;
}

template <class F>
Launcher launcher_for(const Plan& plan) {
  using enum Reach;
  if (plan.pack == 1) {
    return plan.reach == kStreamed ? kLauncher<F, 1, kHeldSingles, kStreamed>
                                   : kLauncher<F, 1, kHeldSingles, kManyWarps>;
  }
  if (plan.held == 1) return kLauncher<F, kWidePack, 1, kWarp>;
  if (plan.reach == kWarp) return kLauncher<F, kWidePack, kHeldPacks, kWarp>;
  if (plan.reach == kStreamed) return kLauncher<F, kWidePack, kHeldPacks, kStreamed>;
  return plan.reach == kFewWarps ? block_launcher<F, kFewWarps>(plan)
                                 : block_launcher<F, kManyWarps>(plan);
}

template <class Element>
Launcher launcher_for(const Params& params, const Plan& plan) {
  using enum Residual;
  const bool fp8 = is_fp8(params.out_dtype);
  if (params.residual_use == kRead) return launcher_for<Form<Element, kRead, false>>(plan);
  if (params.residual_use == kUpdated) {
    return fp8 ? launcher_for<Form<Element, kUpdated, true>>(plan)
               : launcher_for<Form<Element, kUpdated, false>>(plan);
  }
  return fp8 ? launcher_for<Form<Element, kNone, true>>(plan)
             : launcher_for<Form<Element, kNone, false>>(plan);
}

}  // namespace

void launch_rmsnorm(const Params& params, const Plan& plan, const Card& card,
                    const LaunchOptions& options) {
  const dim3 block(plan.threads_per_row, plan.heads_per_block, plan.tokens_per_block);
  const dim3 grid(ceil_div(params.tokens, block.z), ceil_div(params.heads, block.y),
                  plan.twins ? 2 : 1);
  const Launcher launch = params.dtype == DType::kBFloat16
                              ? launcher_for<__nv_bfloat16>(params, plan)
                              : launcher_for<__half>(params, plan);
  size_t smem = 0;
  if (const char* forced = getenv("NORM_SMEM")) smem = atoi(forced) * 1024;
  launch(card, {grid, block, smem}, options, params);
}

}  // namespace warpmark::norm
