// The warp-wide matrix product (mma.sync).
#pragma once

#include <cstdint>

#include "gpu/half_types.cuh"

namespace warpmark::ptx {

#define WARPMARK_MMA_16X8X16(TYPE)                                           \
  asm("mma.sync.aligned.m16n8k16.row.col.f32." TYPE "." TYPE                 \
      ".f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};" \
      : "+f"(d[0]), "+f"(d[1]), "+f"(d[2]), "+f"(d[3])                       \
      : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b_low), "r"(b_high))

// D[16 x 8] += A[16 x 16] B[16 x 8]. With r = lane / 4 and c = 2 (lane % 4), a lane holds
//   a: the pairs at (r, c), (r + 8, c), (r, c + 8), (r + 8, c + 8);
//   b: of column r, the pairs at k = c (low) and k = c + 8 (high);
//   d: (r, c), (r, c + 1), (r + 8, c), (r + 8, c + 1).
template <gpu::HalfType T>
__device__ __forceinline__ void mma_16x8x16(float (&d)[4], const uint32_t (&a)[4], uint32_t b_low,
                                            uint32_t b_high) {
  if constexpr (gpu::kIsBfloat16<T>) {
    WARPMARK_MMA_16X8X16("bf16");
  } else {
    WARPMARK_MMA_16X8X16("f16");
  }
}

#undef WARPMARK_MMA_16X8X16

}  // namespace warpmark::ptx
