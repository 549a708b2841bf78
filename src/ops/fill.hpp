#pragma once

#include <cstdint>
#include <functional>
#include <vector>

#include "ops/call.hpp"

namespace warpmark {

struct FillContext {
  const Call& call;  // tensors before `tensor` are already filled
  const Tensor& tensor;
  uint64_t seed;  // differs between tensors and between input sets
  Executor where;
};

// Writes one input. The same seed must give the same values.
using Fill = std::function<void(const FillContext&)>;

Fill normal_fill(float deviation = 1, float mean = 0);
Fill uniform_fill(float lowest, float highest);
Fill constant_fill(float value);
Fill index_fill(std::vector<int32_t> values);  // for a dense int32 tensor

// Both wait for the copy, so that the host memory may be reused.
void copy_from_host(Executor where, void* destination, const void* source, size_t bytes);
void copy_to_host(Executor where, void* destination, const void* source, size_t bytes);

void set_bytes(Executor where, void* destination, uint8_t byte, size_t bytes);

}  // namespace warpmark
