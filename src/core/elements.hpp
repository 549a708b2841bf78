#pragma once

#include "core/host_device.hpp"
#include "core/minifloat.hpp"
#include "warpmark/tensor.hpp"

// Element access for plain code (references, fills, the checker), with the dtype known at run time.
namespace warpmark {

// Where row `row` starts, counting rows over all axes but the last.
WARPMARK_HOST_DEVICE inline int64_t row_offset(const Tensor& tensor, int64_t row) {
  int64_t offset = 0;
  for (int axis = tensor.rank - 2; axis > 0; --axis) {
    offset += row % tensor.shape[axis] * tensor.strides[axis];
    row /= tensor.shape[axis];
  }
  return tensor.rank < 2 ? 0 : offset + row * tensor.strides[0];
}

WARPMARK_HOST_DEVICE inline int64_t row_count(const Tensor& tensor) {
  int64_t rows = 1;
  for (int axis = 0; axis + 1 < tensor.rank; ++axis) rows *= tensor.shape[axis];
  return rows;
}

template <class Stored>
WARPMARK_HOST_DEVICE Stored& element_at(const Tensor& tensor, int64_t offset) {
  return static_cast<Stored*>(tensor.data)[offset];
}

// Exact for every dtype but float64 and integers past 2^24; read those with element_at.
WARPMARK_HOST_DEVICE inline float load(const Tensor& tensor, int64_t offset) {
  if (tensor.dtype == DType::kBFloat16) {
    return BFloat16::decode(element_at<uint16_t>(tensor, offset));
  }
  switch (tensor.dtype) {
    case DType::kFloat16:
      return Float16::decode(element_at<uint16_t>(tensor, offset));
    case DType::kFp8E4M3:
      return Fp8E4M3::decode(element_at<uint8_t>(tensor, offset));
    case DType::kFp8E5M2:
      return Fp8E5M2::decode(element_at<uint8_t>(tensor, offset));
    case DType::kFloat64:
      return static_cast<float>(element_at<double>(tensor, offset));
    case DType::kInt32:
      return static_cast<float>(element_at<int32_t>(tensor, offset));
    case DType::kInt64:
      return static_cast<float>(element_at<int64_t>(tensor, offset));
    case DType::kUInt8:
      return element_at<uint8_t>(tensor, offset);
    default:
      return element_at<float>(tensor, offset);
  }
}

WARPMARK_HOST_DEVICE inline void store(const Tensor& tensor, int64_t offset, float value) {
  switch (tensor.dtype) {
    case DType::kBFloat16:
      element_at<uint16_t>(tensor, offset) = BFloat16::encode(value);
      break;
    case DType::kFloat16:
      element_at<uint16_t>(tensor, offset) = Float16::encode(value);
      break;
    case DType::kFp8E4M3:
      element_at<uint8_t>(tensor, offset) = Fp8E4M3::encode(value);
      break;
    case DType::kFp8E5M2:
      element_at<uint8_t>(tensor, offset) = Fp8E5M2::encode(value);
      break;
    case DType::kFloat32:
      element_at<float>(tensor, offset) = value;
      break;
    case DType::kFloat64:
      element_at<double>(tensor, offset) = value;
      break;
    case DType::kInt32:
      element_at<int32_t>(tensor, offset) = static_cast<int32_t>(value);
      break;
    case DType::kInt64:
      element_at<int64_t>(tensor, offset) = static_cast<int64_t>(value);
      break;
    case DType::kUInt8:
      element_at<uint8_t>(tensor, offset) = static_cast<uint8_t>(value);
      break;
  }
}

}  // namespace warpmark
