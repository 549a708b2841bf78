#pragma once

#include "ops/call.hpp"

namespace warpmark::norm {

// The operands of any form. Those that a form lacks are left out.
struct Operands {
  Tensor x;
  Tensor residual;
  Tensor weight;
  Tensor device_scale;
  Tensor out;
  Tensor sum;
  float eps = 0;
  float weight_offset = 0;
  float scale = 1;
};

// Results are clamped to +-`limit`.
void reference(const Operands& operands, float limit, const ReferenceJob& job);

}  // namespace warpmark::norm
