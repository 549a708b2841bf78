#pragma once

#include <span>

#include "core/executor.hpp"
#include "core/host_device.hpp"
#include "warpmark/tensor.hpp"

namespace warpmark {

// One call of an operator. Tensors and scalars come in the order of its description.
struct Call {
  std::span<const Tensor> tensors;
  std::span<const double> scalars;
  Workspace workspace;
  LaunchOptions launch;
};

// The rows that a sampled check covers, as a byte each in the executor's memory; null for all.
struct RowSelection {
  const uint8_t* wanted = nullptr;

  [[nodiscard]] WARPMARK_HOST_DEVICE bool contains(int64_t row) const {
    return wanted == nullptr || wanted[row] != 0;
  }
};

// What a reference is asked to do with a Call.
struct ReferenceJob {
  Executor where;
  bool fp64 = false;  // the accumulator: fp64 for the oracle, fp32 for the `portable` backend
  // Where to store() each written tensor, indexed like Call::tensors. For `portable` these are the
  // call's own. The oracle gets dense float32 ones, so that its results stay unrounded.
  std::span<const Tensor> results;
  RowSelection rows;        // of Problem::rows; the others may be left unwritten
  void* scratch = nullptr;  // Problem::reference_scratch_bytes of it, uninitialised
};

}  // namespace warpmark
