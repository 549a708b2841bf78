#include <gtest/gtest.h>

#include <climits>
#include <set>

#include "gpu/fast_divisor.hpp"
#include "gpu/swizzle.hpp"
#include "support/property.hpp"

namespace warpmark::gpu {
namespace {

void assert_divides(int dividend, int divisor) {
  const FastDivisor fast(divisor);
  RC_ASSERT(fast.quotient(dividend) == dividend / divisor);
  RC_ASSERT(fast.remainder(dividend) == dividend % divisor);
}

TEST(FastDivisor, IsExactAroundMultiplesUpToTheLargestInt) {
  expect_property([] {
    const int bits = *rc::gen::resize(100, rc::gen::inRange(1, 31));
    const int divisor = *rc::gen::resize(100, rc::gen::inRange(1, (1 << bits) + 1));
    const int last_multiple = INT_MAX / divisor * divisor;
    for (const int dividend :
         {0, divisor - 1, divisor, last_multiple - 1, last_multiple, INT_MAX}) {
      assert_divides(dividend, divisor);
    }
  });
}

TEST(Swizzle, GivesEveryChunkItsOwnPlaceInTheTile) {
  constexpr uint32_t kRows = 48;
  constexpr uint32_t kChunks = 72;
  std::set<uint32_t> offsets;
  for (uint32_t i = 0; i < kRows * kChunks; ++i)
    offsets.insert(swizzled_offset(kRows, i / kChunks, i % kChunks));
  EXPECT_EQ(offsets.size(), kRows * kChunks);
  EXPECT_EQ(*offsets.rbegin(), (kRows * kChunks - 1) * kChunkBytes);
}

TEST(Swizzle, SpreadsAChunkOfEightRowsOverAllBanks) {
  for (uint32_t chunk = 0; chunk < 16; ++chunk) {
    std::set<uint32_t> banks;
    for (uint32_t row = 8; row < 16; ++row)
      banks.insert(swizzled_offset(64, row, chunk) % kSlabRowBytes);
    EXPECT_EQ(banks.size(), 8);
  }
}

}  // namespace
}  // namespace warpmark::gpu
