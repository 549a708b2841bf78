#pragma once

#include <cuda_runtime_api.h>

#include <string>

#include "warpmark/error.hpp"

namespace warpmark {

// `doing` completes "CUDA failed while ...".
inline void check_cuda(cudaError_t status, const char* doing) {
  if (status == cudaSuccess) return;
  cudaGetLastError();  // or a later, unrelated launch reports it again
  throw DeviceError(std::string("CUDA failed while ") + doing + ": " + cudaGetErrorString(status));
}

}  // namespace warpmark
