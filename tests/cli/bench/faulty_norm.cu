// rmsnorm in bfloat16, with a fault that the number of rows selects. It also compiles as C++.
#include <warpmark/kernel.h>

#include <cmath>
#include <cstdio>
#include <cstring>

#ifndef __CUDACC__
#define __global__
#define __device__
#endif

enum Fault {
  kBadRow = 11,
  kUnwrittenTail,
  kWritePastTheEnd,
  kChangedInput,
  kCrash,
  kHang,
  kRefusal
};

__device__ float widen(uint16_t bits) {
  const uint32_t wide = uint32_t{bits} << 16;
  float value = 0;
  memcpy(&value, &wide, 4);
  return value;
}

__device__ uint16_t narrow(float value) {
  uint32_t wide = 0;
  memcpy(&wide, &value, 4);
  return (wide + 0x8000) >> 16;
}

__global__ void norm(uint16_t* x, const uint16_t* weight, volatile uint16_t* out, int rows,
                     int width) {
  for (int row = 0; row < rows; ++row) {
    float squares = 0;
    for (int i = 0; i < width; ++i)
      squares += widen(x[row * width + i]) * widen(x[row * width + i]);
    const float factor = (rows == kBadRow && row == 3 ? 2 : 1) / sqrtf(squares / width + 1e-6F);
    const int written = rows == kUnwrittenTail && row == rows - 1 ? width - 2 : width;
    for (int i = 0; i < written; ++i) {
      out[row * width + i] = narrow(widen(x[row * width + i]) * factor * widen(weight[i]));
    }
  }
  if (rows == kWritePastTheEnd) out[rows * width] = 0;
  if (rows == kChangedInput) x[0] ^= 1;
  if (rows == kCrash) out[int64_t{1} << 45] = 0;
  while (rows == kHang) out[0] = 0;
}

const char* warpmark_kernel(const WarpmarkCall* call) {
  const auto data = [&](int tensor) { return static_cast<uint16_t*>(call->tensors[tensor].data); };
  const int rows = call->tensors[0].shape[0];
  const int width = call->tensors[0].shape[1];
  if (rows == kRefusal) {
    std::puts("chatter that must stay out of the JSON");
    return "17 rows are unlucky";
  }
#ifdef __CUDACC__
  norm<<<1, 1, 0, static_cast<cudaStream_t>(call->stream)>>>(data(0), data(1), data(2), rows,
                                                             width);
#else
  norm(data(0), data(1), data(2), rows, width);
#endif
  return nullptr;
}
