#include "support/gpu_test.hpp"

namespace warpmark {

struct CheckerTest : GpuTest {
  static constexpr bool kOnGpu = true;
};

}  // namespace warpmark

#include "bench/checker_cases.hpp"
