// Starts fetching global memory that will be read soon.
#pragma once

#include <cstdint>

namespace warpmark::ptx {

// Fetches a 128-byte line. Never faults.
__device__ __forceinline__ void prefetch_to_l2(const void* address) {
  asm volatile("prefetch.global.L2 [%0];" ::"l"(address));
}

// Fetches a 32-byte sector. On an H100 prefetch.global.L1 stops at L2, 400 clocks away, so this is
// a real 4-byte copy through L1: the address must be valid, `sink` is a word of shared memory that
// nothing reads, and the thread must wait for its copies before it exits.
__device__ __forceinline__ void prefetch_to_l1(const void* address, uint32_t sink) {
  asm volatile("cp.async.ca.shared.global [%0], [%1], 4;" ::"r"(sink), "l"(address) : "memory");
}

}  // namespace warpmark::ptx
