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

// Plain N(0,1) rows all have one mean square, so a wrong sum would pass. This gives each row a few
// dominant elements, and scales some rows up and some down to where eps matters.
void make_rows_uneven(const Tensor& x, const Tensor& residual, uint64_t seed, Executor where);

// Results are clamped to +-`limit`.
void reference(const Operands& operands, float limit, const ReferenceJob& job);

}  // namespace warpmark::norm
