// Calls rmsnorm from a project of your own. Build it as docs/cpp.md says.
#include <cuda_runtime_api.h>

#include <cstdint>
#include <iostream>
#include <vector>
#include <warpmark/norm.hpp>

namespace {

constexpr int64_t kRows = 4;
constexpr int64_t kWidth = 4096;
constexpr uint16_t kOne = 0x3F80;  // in bfloat16
constexpr uint16_t kThree = 0x4040;

void check(cudaError_t status) {
  if (status != cudaSuccess) throw warpmark::DeviceError(cudaGetErrorString(status));
}

warpmark::Tensor filled(std::initializer_list<int64_t> shape, uint16_t value) {
  warpmark::Tensor tensor = warpmark::dense_tensor(nullptr, warpmark::DType::kBFloat16, shape);
  const std::vector<uint16_t> values(tensor.elements(), value);
  const size_t bytes = values.size() * sizeof(uint16_t);
  check(cudaMalloc(&tensor.data, bytes));
  check(cudaMemcpy(tensor.data, values.data(), bytes, cudaMemcpyHostToDevice));
  return tensor;
}

}  // namespace

int main() {
  try {
    const warpmark::Tensor x = filled({kRows, kWidth}, kThree);
    const warpmark::Tensor weight = filled({kWidth}, kOne);
    warpmark::rmsnorm(x, weight, /*out=*/x, {.eps = 1e-5F});

    uint16_t first = 0;
    check(cudaMemcpy(&first, x.data, sizeof first, cudaMemcpyDeviceToHost));
    std::cout << "a row of threes " << (first == kOne ? "became" : "did not become") << " ones\n";
    check(cudaFree(x.data));
    check(cudaFree(weight.data));
    return first == kOne ? 0 : 1;
  } catch (const warpmark::Error& error) {
    std::cerr << "normalise: " << error.what() << '\n';
    return 1;
  }
}
