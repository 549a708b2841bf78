// The warpgroup-wide asynchronous matrix product (wgmma; sm_90a only):
//
//     D[64 x N] (+)= A[64 x 16] B[16 x N],    N = 16, 32, 48, 64, 128 or 256
//
// N follows from the accumulator's size, N / 2 floats a thread. Warp w of the warpgroup holds rows
// 16 w to 16 w + 15, and d[4 j] to d[4 j + 3] are mma.sync's accumulator for columns 8 j to
// 8 j + 7. A register operand A is laid out as mma.sync's too (see mma.cuh).
//
// A batch is: wgmma_fence(), products, wgmma_commit(), and later wgmma_wait() and pin_registers().
#pragma once

#include <cstdint>

#include "gpu/half_types.cuh"

namespace warpmark::ptx {

// Which dimension of a shared-memory operand is contiguous: the summed one (Q and K in Q K^T), or
// the other (V in P V).
enum class Major { kK = 0, kMN = 1 };

// Describes an operand in shared memory; SwizzledTile makes these.
template <Major kMajor>
struct MatrixDescriptor {
  uint64_t bits;
};

// Orders earlier register accesses before the products that follow.
__device__ __forceinline__ void wgmma_fence() {
  asm volatile("wgmma.fence.sync.aligned;" ::: "memory");
}

__device__ __forceinline__ void wgmma_commit() {
  asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory");
}

// Waits until at most the newest kPendingGroups committed groups are unfinished.
template <int kPendingGroups>
__device__ __forceinline__ void wgmma_wait() {
  asm volatile("wgmma.wait_group.sync.aligned %0;" ::"n"(kPendingGroups) : "memory");
}

// Stops the compiler from moving accesses to these registers across a fence or a wait.
template <int kCount>
__device__ __forceinline__ void pin_registers(float (&registers)[kCount]) {
#pragma unroll
  for (int i = 0; i < kCount; ++i) asm volatile("" : "+f"(registers[i])::"memory");
}

template <int kCount>
__device__ __forceinline__ void pin_registers(uint32_t (&registers)[kCount]) {
#pragma unroll
  for (int i = 0; i < kCount; ++i) asm volatile("" : "+r"(registers[i])::"memory");
}

// clang-format off
#define WARPMARK_NAMES_8 "%0, %1, %2, %3, %4, %5, %6, %7"
#define WARPMARK_NAMES_16 WARPMARK_NAMES_8 \
  ", %8, %9, %10, %11, %12, %13, %14, %15"
#define WARPMARK_NAMES_24 WARPMARK_NAMES_16 \
  ", %16, %17, %18, %19, %20, %21, %22, %23"
#define WARPMARK_NAMES_32 WARPMARK_NAMES_24 \
  ", %24, %25, %26, %27, %28, %29, %30, %31"
#define WARPMARK_NAMES_64 WARPMARK_NAMES_32 \
  ", %32, %33, %34, %35, %36, %37, %38, %39, %40, %41, %42, %43, %44, %45" \
  ", %46, %47, %48, %49, %50, %51, %52, %53, %54, %55, %56, %57, %58, %59" \
  ", %60, %61, %62, %63"
#define WARPMARK_NAMES_128 WARPMARK_NAMES_64 \
  ", %64, %65, %66, %67, %68, %69, %70, %71, %72, %73, %74, %75, %76, %77" \
  ", %78, %79, %80, %81, %82, %83, %84, %85, %86, %87, %88, %89, %90, %91" \
  ", %92, %93, %94, %95, %96, %97, %98, %99, %100, %101, %102, %103, %104, %105" \
  ", %106, %107, %108, %109, %110, %111, %112, %113, %114, %115, %116, %117, %118, %119" \
  ", %120, %121, %122, %123, %124, %125, %126, %127"

#define WARPMARK_BIND_4(i) "+f"(d[i]), "+f"(d[(i) + 1]), "+f"(d[(i) + 2]), "+f"(d[(i) + 3])
#define WARPMARK_BIND_8(i) WARPMARK_BIND_4(i), WARPMARK_BIND_4((i) + 4)
#define WARPMARK_BIND_16(i) WARPMARK_BIND_8(i), WARPMARK_BIND_8((i) + 8)
#define WARPMARK_BIND_24(i) WARPMARK_BIND_16(i), WARPMARK_BIND_8((i) + 16)
#define WARPMARK_BIND_32(i) WARPMARK_BIND_16(i), WARPMARK_BIND_16((i) + 16)
#define WARPMARK_BIND_64(i) WARPMARK_BIND_32(i), WARPMARK_BIND_32((i) + 32)
#define WARPMARK_BIND_128(i) WARPMARK_BIND_64(i), WARPMARK_BIND_64((i) + 64)

// P0 to P6 are the numbers of the assembly operands that follow the COUNT accumulators.
#define WARPMARK_WGMMA(T, TYPE, N, COUNT, P0, P1, P2, P3, P4, P5, P6)                            \
  template <std::same_as<T>, Major kMajorA, Major kMajorB>                                       \
  __device__ __forceinline__ void wgmma(float (&d)[COUNT], MatrixDescriptor<kMajorA> a,          \
                                        MatrixDescriptor<kMajorB> b, bool accumulate = true) {   \
    asm volatile("{ .reg .pred p; setp.ne.b32 p, %" #P2 ", 0;\n"                                 \
                 "wgmma.mma_async.sync.aligned.m64n" #N "k16.f32." TYPE "." TYPE                 \
                 " {" WARPMARK_NAMES_##COUNT "}, %" #P0 ", %" #P1 ", p, 1, 1, %" #P3 ", %" #P4   \
                 "; }"                                                                           \
                 : WARPMARK_BIND_##COUNT(0)                                                      \
                 : "l"(a.bits), "l"(b.bits), "r"(static_cast<int>(accumulate)),                  \
                   "n"(static_cast<int>(kMajorA)), "n"(static_cast<int>(kMajorB)));              \
  }                                                                                              \
  template <std::same_as<T>, Major kMajorB>                                                      \
  __device__ __forceinline__ void wgmma(float (&d)[COUNT], const uint32_t (&a)[4],               \
                                        MatrixDescriptor<kMajorB> b, bool accumulate = true) {   \
    asm volatile("{ .reg .pred p; setp.ne.b32 p, %" #P5 ", 0;\n"                                 \
                 "wgmma.mma_async.sync.aligned.m64n" #N "k16.f32." TYPE "." TYPE                 \
                 " {" WARPMARK_NAMES_##COUNT "}, {%" #P0 ", %" #P1 ", %" #P2 ", %" #P3 "}, %"    \
                 #P4 ", p, 1, 1, %" #P6 "; }"                                                    \
                 : WARPMARK_BIND_##COUNT(0)                                                      \
                 : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "l"(b.bits),                      \
                   "r"(static_cast<int>(accumulate)), "n"(static_cast<int>(kMajorB)));           \
  }

#define WARPMARK_WGMMA_BOTH_TYPES(...)                 \
  WARPMARK_WGMMA(__nv_bfloat16, "bf16", __VA_ARGS__)   \
  WARPMARK_WGMMA(__half, "f16", __VA_ARGS__)

// wgmma<T>(d, a, b, accumulate), where `a` is a descriptor or four registers.
WARPMARK_WGMMA_BOTH_TYPES(16, 8, 8, 9, 10, 11, 12, 13, 14)
WARPMARK_WGMMA_BOTH_TYPES(32, 16, 16, 17, 18, 19, 20, 21, 22)
WARPMARK_WGMMA_BOTH_TYPES(48, 24, 24, 25, 26, 27, 28, 29, 30)
WARPMARK_WGMMA_BOTH_TYPES(64, 32, 32, 33, 34, 35, 36, 37, 38)
WARPMARK_WGMMA_BOTH_TYPES(128, 64, 64, 65, 66, 67, 68, 69, 70)
WARPMARK_WGMMA_BOTH_TYPES(256, 128, 128, 129, 130, 131, 132, 133, 134)
// clang-format on

#undef WARPMARK_WGMMA_BOTH_TYPES
#undef WARPMARK_WGMMA
#undef WARPMARK_BIND_4
#undef WARPMARK_BIND_8
#undef WARPMARK_BIND_16
#undef WARPMARK_BIND_24
#undef WARPMARK_BIND_32
#undef WARPMARK_BIND_64
#undef WARPMARK_BIND_128
#undef WARPMARK_NAMES_8
#undef WARPMARK_NAMES_16
#undef WARPMARK_NAMES_24
#undef WARPMARK_NAMES_32
#undef WARPMARK_NAMES_64
#undef WARPMARK_NAMES_128

}  // namespace warpmark::ptx
