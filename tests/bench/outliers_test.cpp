#include <gtest/gtest.h>

#include <cmath>
#include <vector>

#include "bench/scans.hpp"

namespace warpmark {
namespace {

class OutliersTest : public testing::Test {
 protected:
  static constexpr int64_t kRows = 200;
  static constexpr int64_t kWidth = 100;

  bool passes() {
    std::vector<std::byte> scratch(kScanScratchBytes);
    const auto view = [](std::vector<float>& values) {
      return dense_tensor(values.data(), DType::kFloat32, {kRows, kWidth});
    };
    const RowSelection rows{selected.empty() ? nullptr : selected.data()};
    return compare({{}, scratch.data()}, view(got), {view(want), {.outliers = allowed}, rows})
        .passes(allowed);
  }

  void set_first(int64_t count, float value) { std::fill_n(got.begin(), count, value); }

  std::vector<float> want = std::vector<float>(kRows * kWidth, 1);
  std::vector<float> got = want;
  std::vector<uint8_t> selected;
  Outliers allowed{.share = 0.01, .row_error = 0.5, .element_error = 0.75};
};

TEST_F(OutliersTest, NoneAreAllowedByDefault) {
  allowed = {};
  EXPECT_TRUE(passes());
  set_first(1, 1.03F);
  EXPECT_FALSE(passes());
}

TEST_F(OutliersTest, PassUpToTheirShare) {
  set_first(200, 1.2F);
  EXPECT_TRUE(passes());
  set_first(201, 1.2F);
  EXPECT_FALSE(passes());
}

TEST_F(OutliersTest, TheShareIsOfTheRowsThatWereCompared) {
  selected.assign(kRows, 0);
  std::fill_n(selected.begin(), 10, 1);
  set_first(10, 1.2F);
  EXPECT_TRUE(passes());
  set_first(11, 1.2F);
  EXPECT_FALSE(passes());
}

TEST_F(OutliersTest, OneWrongRowFailsThoughItIsUnderTheShareAndTheCap) {
  set_first(kWidth, 0.4F);
  EXPECT_FALSE(passes());
}

TEST_F(OutliersTest, OneElementPastTheCapFails) {
  for (const float wild : {1.8F, 0.0F, INFINITY, NAN}) {
    set_first(1, wild);
    EXPECT_FALSE(passes()) << wild;
  }
}

TEST_F(OutliersTest, NanInARowThatWasNotComparedFails) {
  selected.assign(kRows, 1);
  selected.front() = 0;
  set_first(1, NAN);
  EXPECT_FALSE(passes());
}

}  // namespace
}  // namespace warpmark
