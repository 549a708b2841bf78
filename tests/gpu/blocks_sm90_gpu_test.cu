// Each building block in a kernel of its own. Operands are small integers, so products are exact.
#include <cmath>
#include <vector>

#include "core/cuda_check.hpp"
#include "gpu/accumulator_store.cuh"
#include "gpu/attention/merge.cuh"
#include "gpu/cluster.cuh"
#include "gpu/lanes.hpp"
#include "gpu/pipeline.cuh"
#include "gpu/ptx/mma.cuh"
#include "gpu/swizzled_tile.cuh"
#include "support/gpu_test.hpp"

namespace warpmark::gpu {
namespace {

using BlocksTest = HopperTest;

template <class Result>
std::vector<Result> results_of(void (*kernel)(Result*), int blocks, int threads, size_t count) {
  Result* device = nullptr;
  check_cuda(cudaMalloc(&device, count * sizeof(Result)), "allocating");
  check_cuda(cudaMemset(device, 0xFF, count * sizeof(Result)), "poisoning");
  kernel<<<blocks, threads>>>(device);
  check_cuda(cudaGetLastError(), "launching");
  std::vector<Result> results(count);
  check_cuda(cudaMemcpy(results.data(), device, count * sizeof(Result), cudaMemcpyDefault),
             "running");
  cudaFree(device);
  return results;
}

__host__ __device__ float a_at(int row, int k) {
  return (row * 7 + k * 3 + row * k) % 5 - 2;
}
__host__ __device__ float b_at(int k, int column) {
  return (k * 5 + column * 11 + k * column) % 3 - 1;
}

constexpr int kSide = 64;
constexpr int kColumns = 128;
enum class Product { kFromShared, kFromRegistersTransposed, kWarpWide };

template <class T, class Tile, class Value>
__device__ void fill(Tile& tile, Value value) {
  for (int i = threadIdx.x; i < Tile::kRows * Tile::kColumns / 8; i += blockDim.x) {
    const int row = i % Tile::kRows;
    const int column = i / Tile::kRows * 8;
    const auto pair = [&](int at) {
      return pack_pair<T>(value(row, column + at), value(row, column + at + 1));
    };
    ptx::store_shared_16(tile.address(row, column), {pair(0), pair(2), pair(4), pair(6)});
  }
}

// A[64 x 64] B[64 x 128], stored through store_accumulator().
template <class T, Product kProduct>
__global__ void multiply(T* result) {
  __shared__ SwizzledTile<kSide, kSide> a;
  __shared__ SwizzledTile<kSide, kColumns> b;
  __shared__ SwizzledTile<kColumns, kSide> b_transposed;
  fill<T>(a, a_at);
  fill<T>(b, b_at);
  fill<T>(b_transposed, [](int column, int k) { return b_at(k, column); });
  fence_async_proxy();
  __syncthreads();

  const uint32_t lane = threadIdx.x % 32;
  const uint32_t first_row = threadIdx.x / 32 * 16;
  uint32_t fragments[4][4];
  for (int k = 0; k < kSide; k += 16)
    ptx::load_matrices(fragments[k / 16], a.fragment_address(first_row, k, lane));
  float sums[kColumns / 2] = {};
  ptx::pin_registers(sums);
  ptx::wgmma_fence();
#pragma unroll
  for (int k = 0; k < kSide; k += 16) {
    if constexpr (kProduct == Product::kFromShared) {
      ptx::wgmma<T>(sums, a.sum_over_columns(0, k), b_transposed.sum_over_columns(0, k));
    } else if constexpr (kProduct == Product::kFromRegistersTransposed) {
      ptx::wgmma<T>(sums, fragments[k / 16], b.sum_over_rows(k, 0));
    } else {
      auto& blocks = reinterpret_cast<float(&)[kColumns / 8][4]>(sums);
#pragma unroll
      for (int column = 0; column < kColumns; column += 16) {
        uint32_t values[4];
        ptx::load_matrices_transposed(values, b.fragment_address(k, column, lane));
        ptx::mma_16x8x16<T>(blocks[column / 8], fragments[k / 16], values[0], values[1]);
        ptx::mma_16x8x16<T>(blocks[column / 8 + 1], fragments[k / 16], values[2], values[3]);
      }
    }
  }
  ptx::wgmma_commit();
  ptx::wgmma_wait<0>();
  ptx::pin_registers(sums);
  __syncthreads();
  store_accumulator<T>(
      sums, {1, -1}, a.address(first_row, 0), [&](int turn, int slab, uint4 chunk) {
        reinterpret_cast<uint4*>(result + (first_row + 4 * turn + lane / 8) *
                                              kColumns)[8 * slab + lane % 8] = chunk;
      });
}

template <class T, Product kProduct>
void expect_exact_product() {
  const std::vector<T> result = results_of(multiply<T, kProduct>, 1, 128, kSide * kColumns);
  for (int i = 0; i < kSide * kColumns; ++i) {
    const int row = i / kColumns;
    float want = 0;
    for (int k = 0; k < kSide; ++k) want += a_at(row, k) * b_at(k, i % kColumns);
    ASSERT_EQ(static_cast<float>(result[i]), row % 16 < 8 ? want : -want) << i;
  }
}

TEST_F(BlocksTest, WgmmaReadsBothOperandsFromTiles) {
  expect_exact_product<__nv_bfloat16, Product::kFromShared>();
}
TEST_F(BlocksTest, WgmmaReadsRegistersAndATransposedTile) {
  expect_exact_product<__half, Product::kFromRegistersTransposed>();
}
TEST_F(BlocksTest, MmaReadsATilesFragments) {
  expect_exact_product<__nv_bfloat16, Product::kWarpWide>();
}

constexpr int kMessages = 100;

__global__ void pass_through_ring(int* received) {
  __shared__ Pipeline<3> pipeline;
  __shared__ int stages[3][32];
  pipeline.init(32, 64);
  __syncthreads();
  RingPosition<3> at;
  int digest = 0;
  for (int message = 0; message < kMessages; ++message, at.advance()) {
    if (threadIdx.x < 32) {
      pipeline.wait_until_free(at);
      stages[at.stage][threadIdx.x] = message;
      pipeline.filled[at.stage].arrive();
    } else {
      pipeline.wait_until_filled(at);
      __nanosleep(threadIdx.x < 64 ? 0 : 200);
      digest += stages[at.stage][threadIdx.x % 32] == message ? 1 : 0;
      pipeline.release(at);
    }
  }
  if (threadIdx.x >= 32) received[threadIdx.x - 32] = digest;
}

TEST_F(BlocksTest, PipelineWaitsForItsSlowestReader) {
  EXPECT_EQ(results_of(pass_through_ring, 1, 96, 64), std::vector(64, kMessages));
}

// Steps that take the first path, the quick one, an overflow of it, and a mask.
constexpr int kSoftmaxKeys = 59;
__host__ __device__ float score_at(int row, int key) {
  return a_at(row, key) + (key == 40 ? 50.0F * (row % 3) : 0);
}

__global__ void weigh_rows(float2* log_sums) {
  RowPairSoftmax softmax;
  for (int first = 0; first < kSoftmaxKeys; first += 16) {
    float scores[8];
    for (int i = 0; i < 8; ++i) {
      scores[i] = 2 * score_at(threadIdx.x / 4 + i / 2 % 2 * 8,
                               first + i / 4 * 8 + threadIdx.x % 4 * 2 + i % 2);
    }
    uint32_t weights[1][4];
    float2 factors;
    softmax.weigh<__half>(scores, 0.5F, {kSoftmaxKeys - first, kSoftmaxKeys - first}, weights,
                          factors);
  }
  softmax.finish();
  log_sums[threadIdx.x] = softmax.log_sums();
}

TEST_F(BlocksTest, SoftmaxFollowsAMaximumThatJumps) {
  const std::vector<float2> log_sums = results_of(weigh_rows, 1, 32, 32);
  for (int row = 0; row < 16; ++row) {
    double sum = 0;
    for (int key = 0; key < kSoftmaxKeys; ++key) sum += std::exp2(double{score_at(row, key)});
    const float2 pair = log_sums[row % 8 * 4];
    EXPECT_NEAR(row < 8 ? pair.x : pair.y, std::log2(sum), 1e-4) << row;
  }
}

// Ranks 0 to 2 send the values 8, 16 and 24 with weights 1, 1 and 2; rank 3 saw no key.
__global__ __cluster_dims__(4) void merge_in_cluster(float2* merged) {
  __shared__ uint4 values[4];
  __shared__ float lse[4];
  __shared__ Mbarrier filled;
  const int rank = blockIdx.x;
  if (threadIdx.x == 0) filled.init(1);
  announce_cluster_start();
  wait_for_cluster_start();
  if (threadIdx.x != 0) return;
  const uint32_t pair = pack_pair<__half>(rank == 3 ? 0 : 8 * (rank + 1), 0);
  Mailbox(&values[rank], filled, 0).send(uint4{pair, pair, pair, pair});
  Mailbox(&lse[rank], filled, 0).send(rank == 3 ? -INFINITY : rank == 2 ? 1001.0F : 1000.0F);
  if (rank != 0) return;
  filled.arrive_expecting(sizeof(values) + sizeof(lse));
  filled.wait(0);
  Merger<__half, 1> merger;
  const auto load = [&](int source) { return PartialRow<1>{{values[source].w}, lse[source]}; };
  merger.add<2>(0, 2, load);
  merger.add<3>(2, 4, load);
  *merged = {unpack_pair<__half>(merger.result().values.words[0]).x, merger.result().lse};
}

TEST_F(BlocksTest, ClusterMergesItsPieces) {
  const float2 merged = results_of(merge_in_cluster, 4, 32, 1)[0];
  EXPECT_EQ(merged.x, 18);
  EXPECT_NEAR(merged.y, 1002, 1e-3);
}

__global__ void combine_lanes(int4* results) {
  const int lane = Lanes::index();
  results[lane] = {Lanes::running_sum(lane), Lanes::sum(lane),
                   Lanes::from(Lanes::first(lane > 4), -lane), Lanes::max(lane % 7)};
}

TEST_F(BlocksTest, LanesCombineTheirValues) {
  const std::vector<int4> results = results_of(combine_lanes, 1, 32, 32);
  for (int lane = 0; lane < 32; ++lane) {
    const auto [running, sum, chosen, largest] = results[lane];
    EXPECT_EQ((std::vector{running, sum, chosen, largest}),
              (std::vector{lane * (lane + 1) / 2, 496, -5, 6}));
  }
}

}  // namespace
}  // namespace warpmark::gpu
