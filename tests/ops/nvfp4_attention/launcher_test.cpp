#include <gmock/gmock.h>

#include "ops/operator.hpp"
#include "warpmark/nvfp4_attention.hpp"

namespace warpmark {
namespace {

using testing::HasSubstr;
using testing::ThrowsMessage;

// Every call here ends before a launch, so the addresses are never used.
class Nvfp4LauncherTest : public testing::Test {
 protected:
  Tensor view(std::initializer_list<int64_t> shape) {
    return dense_tensor(memory.data(), DType::kBFloat16, shape);
  }

  void call() { nvfp4_attention(query, key, value, mask, output, weights, workspace, launch); }

  template <class Kind = InputError>
  void expect_refusal(const std::string& message) {
    EXPECT_THAT([this] { call(); }, ThrowsMessage<Kind>(HasSubstr(message)));
  }

  alignas(256) std::array<std::byte, 256> memory{};
  Tensor query = view({2, 6, 128, 128});
  Tensor key = view({2, 2, 128, 128});
  Tensor value = key;
  Tensor mask = view({2, 1, 128, 128});
  Tensor output = query;
  Tensor weights = query;
  Workspace workspace{memory.data(), memory.size()};
  LaunchOptions launch;
};

TEST_F(Nvfp4LauncherTest, StatesTheWorkspaceThatItNeeds) {
  expect_refusal("workspace needs " + std::to_string(nvfp4_attention_workspace_bytes(query, key)));
}

TEST_F(Nvfp4LauncherTest, RefusesOtherTokenCounts) {
  query.shape[2] = key.shape[2] = 192;
  expect_refusal("multiple of 128 tokens, not 192");
}

TEST_F(Nvfp4LauncherTest, RefusesOtherHeadSizes) {
  query.shape[3] = 64;
  expect_refusal("query must have shape [any, any, any, 128]");
}

TEST_F(Nvfp4LauncherTest, RefusesUnevenGroups) {
  for (const int kv_heads : {4, 0}) {
    key.shape[1] = kv_heads;
    expect_refusal("has 6 heads, which is no multiple of the key's " + std::to_string(kv_heads));
  }
}

TEST_F(Nvfp4LauncherTest, RefusesAMaskOfAnotherTypeOrForEachHead) {
  mask.shape[1] = 6;
  expect_refusal("mask must have shape [2, 1, 128, 128]");
  mask.dtype = DType::kFloat32;
  expect_refusal("mask must be bfloat16");
}

TEST_F(Nvfp4LauncherTest, RefusesMisalignedRows) {
  weights.strides[2] = 132;
  expect_refusal("weights must start every row on a multiple of 16 bytes");
}

TEST_F(Nvfp4LauncherTest, RefusesNegativeStrides) {
  value.strides[1] *= -1;
  expect_refusal("value must have no negative stride");
}

TEST_F(Nvfp4LauncherTest, RefusesAnOutputWhoseRowsCoincide) {
  output.strides[0] = 0;
  expect_refusal("output must have positive strides");
}

TEST_F(Nvfp4LauncherTest, RefusesRowCountsPast32Bits) {
  query.shape[0] = key.shape[0] = int64_t{1} << 32;
  expect_refusal<Unsupported>("fewer than 2^31 query rows");
}

TEST_F(Nvfp4LauncherTest, SaysWhyItCannotBeBatchInvariant) {
  launch.batch_invariant = true;
  expect_refusal<Unsupported>("scales come from the whole batch");
}

TEST_F(Nvfp4LauncherTest, AnEmptyBatchNeedsNoWorkspaceAndNoCard) {
  for (Tensor* tensor : {&query, &key, &value, &mask, &output, &weights}) tensor->shape[0] = 0;
  workspace = {};
  EXPECT_EQ(nvfp4_attention_workspace_bytes(query, key), 0);
  EXPECT_NO_THROW(call());
}

}  // namespace
}  // namespace warpmark
