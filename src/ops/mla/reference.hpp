#pragma once

#include "ops/call.hpp"
#include "warpmark/mla.hpp"

namespace warpmark::mla {

struct Operands {
  MlaInputs inputs;
  Tensor qo_indptr;  // left out for decode
  AttentionState result;
  MlaOptions options;
};

// A row of the job is one (token, head).
void reference(const Operands& operands, const ReferenceJob& job);

}  // namespace warpmark::mla
