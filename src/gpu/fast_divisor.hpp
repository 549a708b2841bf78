#pragma once

#include <bit>
#include <cstdint>

#include "core/host_device.hpp"

namespace warpmark::gpu {

// Divides by a positive number that is known before the launch, with one multiply and one shift.
// Exact for dividends from 0 to 2^31 - 1 (Granlund and Montgomery, 1994).
class FastDivisor {
 public:
  constexpr FastDivisor() : FastDivisor(1) {}

  constexpr explicit FastDivisor(int divisor)
      : divisor_(divisor),
        shift_(std::bit_width(static_cast<uint32_t>(divisor - 1))),
        multiplier_(static_cast<uint32_t>(((uint64_t{1} << (31 + shift_)) - 1) / divisor + 1)) {}

  [[nodiscard]] WARPMARK_HOST_DEVICE constexpr int value() const { return divisor_; }

  [[nodiscard]] WARPMARK_HOST_DEVICE int quotient(int dividend) const {
    const uint32_t doubled = 2 * static_cast<uint32_t>(dividend);
#ifdef __CUDA_ARCH__
    return static_cast<int>(__umulhi(doubled, multiplier_) >> shift_);
#else
    return static_cast<int>(uint64_t{doubled} * multiplier_ >> 32 >> shift_);
#endif
  }

  [[nodiscard]] WARPMARK_HOST_DEVICE int remainder(int dividend) const {
    return dividend - quotient(dividend) * divisor_;
  }

 private:
  int divisor_;
  uint32_t shift_;
  uint32_t multiplier_;
};

}  // namespace warpmark::gpu
