#pragma once

#include <cstdint>

namespace warpmark::ptx {

// An L2 policy that makes a line the first to be evicted.
__device__ __forceinline__ uint64_t evict_first_policy() {
  uint64_t policy;
  asm("createpolicy.fractional.L2::evict_first.b64 %0, 1.0;" : "=l"(policy));
  return policy;
}

// Loads 16 bytes that are read once, so that they displace nothing in L1 or L2. The load is
// coherent: the kernel may write the same address later.
__device__ __forceinline__ uint4 load_once(const uint4* address) {
  uint4 value;
  asm volatile("ld.global.L1::no_allocate.L2::cache_hint.v4.u32 {%0, %1, %2, %3}, [%4], %5;"
               : "=r"(value.x), "=r"(value.y), "=r"(value.z), "=r"(value.w)
               : "l"(address), "l"(evict_first_policy())
               : "memory");
  return value;
}

}  // namespace warpmark::ptx
