// A first add_rmsnorm for a CPU, in bfloat16. Check it, and time it beside the reference:
//
//     warpmark bench --device cpu --routine add_rmsnorm --batch_size 64 --hidden_size 4096
//         --kernel examples/kernels/my_norm.cpp
//
// With --kernel_flags=-DFORGET_RESIDUAL it has a slip for the checker to catch.
#include <warpmark/kernel.h>

#include <bit>
#include <cmath>
#include <cstring>

namespace {

float widen(uint16_t bits) {
  return std::bit_cast<float>(uint32_t{bits} << 16);
}

uint16_t narrow(float value) {
  const auto bits = std::bit_cast<uint32_t>(value);
  return (bits + 0x7FFF + ((bits >> 16) & 1)) >> 16;
}

uint16_t* row_of(const WarpmarkTensor& tensor, int64_t row) {
  return static_cast<uint16_t*>(tensor.data) + row * tensor.strides[0];
}

}  // namespace

// `warpmark list add_rmsnorm` gives the order of the tensors and scalars.
const char* warpmark_kernel(const WarpmarkCall* call) {
  const WarpmarkTensor* tensors = call->tensors;
  if (call->on_gpu != 0) return "this kernel is for a CPU: pass --device cpu";
  if (std::strcmp(call->routine, "add_rmsnorm") != 0 || tensors[0].dtype != WARPMARK_BFLOAT16) {
    return "this kernel is add_rmsnorm in bfloat16";
  }
  const int64_t width = tensors[0].shape[1];
  const uint16_t* weight = row_of(tensors[2], 0);
  for (int64_t row = 0; row < tensors[0].shape[0]; ++row) {
    const uint16_t* x = row_of(tensors[0], row);
    const uint16_t* residual = row_of(tensors[1], row);
    const auto z = [&](int64_t column) {
#ifdef FORGET_RESIDUAL
      if (row == 5) return widen(x[column]);
#endif
      return widen(x[column]) + widen(residual[column]);
    };

    float squares = 0;
#pragma omp simd reduction(+ : squares)
    for (int64_t column = 0; column < width; ++column) squares += z(column) * z(column);
    const float factor = 1 / std::sqrt(squares / static_cast<float>(width) + call->scalars[0]);
    uint16_t* out = row_of(tensors[3], row);
    for (int64_t column = 0; column < width; ++column) {
      out[column] = narrow(z(column) * factor * widen(weight[column]));
    }
  }
  return nullptr;
}
