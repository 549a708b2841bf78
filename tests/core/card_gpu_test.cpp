#include "support/gpu_test.hpp"

namespace warpmark {
namespace {

using CardTest = GpuTest;

TEST_F(CardTest, AgreesWithTheDeviceProperties) {
  const Card& card = current_card();
  cudaDeviceProp properties{};
  ASSERT_EQ(cudaGetDeviceProperties(&properties, card.ordinal), cudaSuccess);
  EXPECT_EQ(card.compute_capability, 10 * properties.major + properties.minor);
  EXPECT_EQ(card.sm_count, properties.multiProcessorCount);
  EXPECT_EQ(card.l2_bytes, properties.l2CacheSize);
}

}  // namespace
}  // namespace warpmark
