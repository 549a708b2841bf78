#pragma once

#include <cuda_runtime_api.h>
#include <gtest/gtest.h>

#include "core/card.hpp"

namespace warpmark {

// Fixtures that skip without a fitting card.
class GpuTest : public testing::Test {
 protected:
  void SetUp() override {
    int count = 0;
    if (cudaGetDeviceCount(&count) != cudaSuccess || count == 0) GTEST_SKIP() << "no GPU";
  }
};

class HopperTest : public GpuTest {
 protected:
  void SetUp() override {
    GpuTest::SetUp();
    if (!IsSkipped() && current_card().compute_capability != 90) GTEST_SKIP() << "not a Hopper GPU";
  }
};

}  // namespace warpmark
