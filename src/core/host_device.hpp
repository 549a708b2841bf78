#pragma once

#include <cstdint>

#ifdef __CUDACC__
#define WARPMARK_HOST_DEVICE __host__ __device__
#else
#define WARPMARK_HOST_DEVICE
#endif

namespace warpmark {

template <class Integer>
WARPMARK_HOST_DEVICE constexpr Integer ceil_div(Integer value, Integer divisor) {
  return (value + divisor - 1) / divisor;
}

template <class Integer>
WARPMARK_HOST_DEVICE constexpr Integer round_up(Integer value, Integer multiple) {
  return ceil_div(value, multiple) * multiple;
}

template <class To, class From>
WARPMARK_HOST_DEVICE inline To bit_cast(From from) {
  static_assert(sizeof(To) == sizeof(From));
  To to;
  __builtin_memcpy(&to, &from, sizeof(To));
  return to;
}

}  // namespace warpmark
