#pragma once

#include <cuda_fp8.h>

#include "gpu/half_types.cuh"
#include "ops/mla/kernels.hpp"

namespace warpmark::mla {

// Calls body.template operator()<Element>().
template <class Body>
void with_element(DType element, Body body) {
  if (element == DType::kBFloat16) {
    body.template operator()<__nv_bfloat16>();
  } else {
    body.template operator()<__half>();
  }
}

// Calls body.template operator()<Element, Cache>().
template <class Body>
void with_types(KernelTypes types, Body body) {
  with_element(types.element, [&]<class Element>() {
    if (types.fp8_cache) {
      body.template operator()<Element, __nv_fp8_e4m3>();
    } else {
      body.template operator()<Element, Element>();
    }
  });
}

}  // namespace warpmark::mla
