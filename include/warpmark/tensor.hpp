#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <span>

struct CUstream_st;

namespace warpmark {

// The values are those of WarpmarkDType in kernel.h.
enum class DType : int32_t {
  kBFloat16,
  kFloat16,
  kFloat32,
  kFloat64,
  kFp8E4M3,
  kFp8E5M2,
  kInt32,
  kInt64,
  kUInt8,
};

inline constexpr int kMaxRank = 6;

// A view of memory that the caller owns. Strides count elements. A default-constructed view
// stands for an optional argument that is left out.
struct Tensor {
  void* data = nullptr;
  DType dtype = DType::kBFloat16;
  int32_t rank = 0;
  std::array<int64_t, kMaxRank> shape{};
  std::array<int64_t, kMaxRank> strides{};

  [[nodiscard]] constexpr bool present() const { return data != nullptr || rank > 0; }

  [[nodiscard]] constexpr int64_t elements() const {
    int64_t count = 1;
    for (int axis = 0; axis < rank; ++axis) count *= shape[axis];
    return count;
  }

  // The length of the last axis.
  [[nodiscard]] constexpr int64_t width() const { return rank == 0 ? 1 : shape[rank - 1]; }
};

// A row-major view with no gaps.
Tensor dense_tensor(void* data, DType dtype, std::span<const int64_t> shape);

inline Tensor dense_tensor(void* data, DType dtype, std::initializer_list<int64_t> shape) {
  return dense_tensor(data, dtype, std::span(shape.begin(), shape.size()));
}

using Stream = CUstream_st*;  // cudaStream_t

// Device memory for one operator on one stream, aligned to 256 bytes. Zero it once: each call
// leaves it ready for the next, whatever the shapes.
struct Workspace {
  void* data = nullptr;
  size_t bytes = 0;
};

// No call allocates, synchronises or reads device memory on the host, so all can be captured in
// a graph. They run on the current device.
struct LaunchOptions {
  Stream stream = nullptr;
  // Programmatic dependent launch: start while the previous kernel drains. Ignored before Hopper.
  bool dependent_launch = false;
  // A row's or request's bits do not depend on what else is in the batch.
  bool batch_invariant = false;
};

}  // namespace warpmark
