#include <gmock/gmock.h>

#include <cmath>

#include "support/device_case.hpp"
#include "support/gpu_test.hpp"

namespace warpmark {
namespace {

using MergeStateTest = HopperTest;

DeviceCase merge_case(const char* dtype, int64_t width) {
  return {"merge_state",
          {{"seq_len", int64_t{37}},
           {"num_heads", int64_t{5}},
           {"head_dim", width},
           {"input_dtype", dtype}}};
}

void fill_with(DeviceCase& c, std::string_view name, float value) {
  constant_fill(value)({c.call(), c.tensor(name), 0, {.on_gpu = true}});
}

TEST_F(MergeStateTest, SmallMatchesTheReference) {
  for (DeviceCase c : {merge_case("bfloat16", 512), merge_case("float16", 72)}) {
    c.run();
    EXPECT_EQ(c.errors(), "");
  }
}

TEST_F(MergeStateTest, IgnoresSidesThatSawNoKey) {
  DeviceCase c = merge_case("bfloat16", 128);
  fill_with(c, "v_a", NAN);
  fill_with(c, "s_a", -INFINITY);
  c.run();
  EXPECT_TRUE(c.read("v") == c.read("v_b"));
  EXPECT_EQ(c.errors(), "");

  fill_with(c, "s_b", -INFINITY);
  c.run();
  EXPECT_THAT(c.read("v"), testing::Each(0));
  EXPECT_THAT(c.read("s"), testing::Each(-INFINITY));
}

}  // namespace
}  // namespace warpmark
