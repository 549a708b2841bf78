#include <gtest/gtest.h>

namespace warpmark {

struct CheckerTest : testing::Test {
  static constexpr bool kOnGpu = false;
};

}  // namespace warpmark

#include "bench/checker_cases.hpp"
