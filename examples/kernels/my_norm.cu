// A first add_rmsnorm for a GPU, in bfloat16. Check it, and time it beside ours:
//
//     warpmark bench --suite fused_add_rmsnorm_h4096 --kernel examples/kernels/my_norm.cu
#include <cuda_bf16.h>
#include <warpmark/kernel.h>

#include <cstring>

namespace {

constexpr int kThreads = 256;

__device__ __nv_bfloat16* row_of(const WarpmarkTensor& tensor) {
  return static_cast<__nv_bfloat16*>(tensor.data) + blockIdx.x * tensor.strides[0];
}

__global__ void add_rmsnorm(WarpmarkTensor x, WarpmarkTensor residual, const __nv_bfloat16* weight,
                            WarpmarkTensor out, float eps) {
  const int width = static_cast<int>(x.shape[1]);
  const auto z = [&](int column) {
    return float(row_of(x)[column]) + float(row_of(residual)[column]);
  };

  float squares = 0;
  for (int column = threadIdx.x; column < width; column += kThreads)
    squares += z(column) * z(column);
  for (int distance = 16; distance > 0; distance /= 2) {
    squares += __shfl_xor_sync(~0U, squares, distance);
  }
  __shared__ float warp_sums[kThreads / 32];
  if (threadIdx.x % 32 == 0) warp_sums[threadIdx.x / 32] = squares;
  __syncthreads();
  float total = 0;
  for (const float sum : warp_sums) total += sum;

  const float factor = rsqrtf(total / width + eps);
  for (int column = threadIdx.x; column < width; column += kThreads) {
    row_of(out)[column] = z(column) * factor * float(weight[column]);
  }
}

}  // namespace

// `warpmark list add_rmsnorm` gives the order of the tensors and scalars.
const char* warpmark_kernel(const WarpmarkCall* call) {
  const WarpmarkTensor* tensors = call->tensors;
  if (std::strcmp(call->routine, "add_rmsnorm") != 0 || tensors[0].dtype != WARPMARK_BFLOAT16) {
    return "this kernel is add_rmsnorm in bfloat16";
  }
  add_rmsnorm<<<tensors[0].shape[0], kThreads, 0, static_cast<cudaStream_t>(call->stream)>>>(
      tensors[0], tensors[1], static_cast<const __nv_bfloat16*>(tensors[2].data), tensors[3],
      static_cast<float>(call->scalars[0]));
  const cudaError_t status = cudaGetLastError();
  return status == cudaSuccess ? nullptr : cudaGetErrorString(status);
}
