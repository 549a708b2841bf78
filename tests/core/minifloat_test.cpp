#include "core/minifloat.hpp"

#include <gtest/gtest.h>

namespace warpmark {
namespace {

template <class Format>
class MinifloatTest : public testing::Test {};
using Formats = testing::Types<BFloat16, Float16, Fp8E4M3, Fp8E5M2>;
TYPED_TEST_SUITE(MinifloatTest, Formats);

TYPED_TEST(MinifloatTest, EveryCodeRoundTripsAndEveryTieGoesToEven) {
  for (uint32_t code = 0; code < TypeParam::kLargestCode; ++code) {
    const float value = TypeParam::decode(code);
    const float next = TypeParam::decode(code + 1);
    const float tie = value + (next - value) / 2;
    ASSERT_LT(value, next);
    ASSERT_EQ(TypeParam::encode(value), code);
    ASSERT_EQ(TypeParam::encode(-value), code | TypeParam::kSignBit);
    ASSERT_EQ(TypeParam::encode(tie), code + code % 2);
    ASSERT_EQ(TypeParam::encode(std::nextafter(tie, value)), code);
    ASSERT_EQ(TypeParam::encode(std::nextafter(tie, next)), code + 1);
  }
  EXPECT_TRUE(std::isnan(TypeParam::round(NAN)));
}

TEST(Minifloat, HasTheFormatsRanges) {
  EXPECT_EQ(BFloat16::decode(0x3F80), 1);
  EXPECT_EQ(Float16::largest(), 65504);
  EXPECT_EQ(Float16::least_step(), 0x1p-24F);
  EXPECT_EQ(Fp8E4M3::largest(), 448);
  EXPECT_EQ(Fp8E4M3::least_step(), 0x1p-9F);
  EXPECT_EQ(Fp8E5M2::largest(), 57344);
}

TEST(Minifloat, OverflowsInSixteenBitsAndSaturatesInEight) {
  EXPECT_EQ(Float16::round(65519), 65504);
  EXPECT_EQ(Float16::round(65520), INFINITY);
  EXPECT_EQ(BFloat16::round(-INFINITY), -INFINITY);
  EXPECT_EQ(Fp8E4M3::round(1e9F), 448);
  EXPECT_EQ(Fp8E5M2::round(-INFINITY), -57344);
}

}  // namespace
}  // namespace warpmark
