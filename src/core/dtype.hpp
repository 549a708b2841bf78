#pragma once

#include <optional>
#include <string_view>

#include "warpmark/tensor.hpp"

namespace warpmark {

struct DTypeFacts {
  DType dtype;
  std::string_view name;  // as FlashInfer's flags spell it
  int bytes;
  double largest;
  double least_step;  // between zero and its neighbour
};

const DTypeFacts& facts(DType dtype);
std::optional<DType> parse_dtype(std::string_view name);

inline std::string_view dtype_name(DType dtype) {
  return facts(dtype).name;
}
inline int dtype_bytes(DType dtype) {
  return facts(dtype).bytes;
}

constexpr bool is_fp8(DType dtype) {
  return dtype == DType::kFp8E4M3 || dtype == DType::kFp8E5M2;
}

}  // namespace warpmark
