#pragma once

#include <tvm/ffi/container/array.h>
#include <tvm/ffi/container/map.h>
#include <tvm/ffi/container/tensor.h>
#include <tvm/ffi/function.h>

#include <string_view>

#include "warpmark/error.hpp"
#include "warpmark/tensor.hpp"

// What crosses between warpmark and Python, through TVM FFI and DLPack.
namespace warpmark::python {

namespace ffi = tvm::ffi;

using Record = ffi::Map<ffi::String, ffi::Any>;

inline ffi::String text(std::string_view view) {
  return {view.data(), view.size()};
}

// Throws an InputError that names the argument.
Tensor view_of(std::string_view name, const DLTensor& tensor);

// Shares the memory, and does not own it.
ffi::Tensor exported(const Tensor& tensor, DLDevice device);

// Runs `body`, and turns our exceptions into Python's.
template <class Body>
auto for_python(const Body& body) {
  try {
    return body();
  } catch (const InputError& error) {
    throw ffi::Error("ValueError", error.what(), "");
  } catch (const Unsupported& error) {
    throw ffi::Error("NotImplementedError", error.what(), "");
  } catch (const Error& error) {
    throw ffi::Error("RuntimeError", error.what(), "");
  }
}

}  // namespace warpmark::python
