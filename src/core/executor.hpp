#pragma once

#include "warpmark/tensor.hpp"

namespace warpmark {

// Where plain code runs: on CPU threads, or on a CUDA stream.
struct Executor {
  bool on_gpu = false;
  Stream stream = nullptr;
};

}  // namespace warpmark
