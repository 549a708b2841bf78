#pragma once

#include <bit>
#include <cstdint>

namespace warpmark {

// An fp32 constant as the sum of two bf16 values. In packed bf16 arithmetic, fma(x, high, x * low)
// then stands in for bf16(x * constant). The bits are equal for most constants but not for all, so
// each one in use has a test over every x.
struct SplitConstant {
  float whole;
  uint32_t high_pair;
  uint32_t low_pair;

  consteval explicit SplitConstant(float value)
      : whole(value),
        high_pair(nearest(value) * 0x10001U),
        low_pair(nearest(value - std::bit_cast<float>(nearest(value) << 16)) * 0x10001U) {}

 private:
  static consteval uint32_t nearest(float value) {
    return (std::bit_cast<uint32_t>(value) + 0x8000U) >> 16;
  }
};

}  // namespace warpmark
