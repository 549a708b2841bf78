#pragma once

#include "bench/backend.hpp"

namespace warpmark {

// A .cu, .cpp or .so file with the entry point of warpmark/kernel.h. Throws CompileError.
std::unique_ptr<Backend> make_user_kernel(const BackendChoice& choice,
                                          const BackendContext& context);

}  // namespace warpmark
