#include "core/dtype.hpp"

#include <array>
#include <cfloat>

namespace warpmark {
namespace {

constexpr std::array<DTypeFacts, 9> kDTypes{{
    {DType::kBFloat16, "bfloat16", 2, 0x1.FEp127, 0x1p-133},
    {DType::kFloat16, "float16", 2, 65504, 0x1p-24},
    {DType::kFloat32, "float32", 4, FLT_MAX, 0x1p-149},
    {DType::kFloat64, "float64", 8, DBL_MAX, DBL_TRUE_MIN},
    {DType::kFp8E4M3, "fp8_e4m3", 1, 448, 0x1p-9},
    {DType::kFp8E5M2, "fp8_e5m2", 1, 57344, 0x1p-16},
    {DType::kInt32, "int32", 4, INT32_MAX, 1},
    {DType::kInt64, "int64", 8, 0x1p63, 1},
    {DType::kUInt8, "uint8", 1, UINT8_MAX, 1},
}};

}  // namespace

const DTypeFacts& facts(DType dtype) {
  return kDTypes.at(static_cast<size_t>(dtype));
}

std::optional<DType> parse_dtype(std::string_view name) {
  for (const DTypeFacts& candidate : kDTypes) {
    if (candidate.name == name) return candidate.dtype;
  }
  return std::nullopt;
}

}  // namespace warpmark
