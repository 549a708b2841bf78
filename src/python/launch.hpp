#pragma once

#include "ops/operator.hpp"

namespace warpmark::python {

// Runs the tuned kernel on GPU `ordinal`, with a workspace that nothing concurrent shares. The
// thread's current device is left as it was. Only in a build with CUDA.
void launch_on(int ordinal, const Operator& op, Call call);

}  // namespace warpmark::python
