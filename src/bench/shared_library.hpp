#pragma once

#include <dlfcn.h>

#include <string>

#include "warpmark/error.hpp"

namespace warpmark {

// A library loaded at run time. It is never unloaded, since CUDA code registers exit handlers.
class SharedLibrary {
 public:
  // Takes the first of `paths` that loads. Throws Unsupported.
  explicit SharedLibrary(std::initializer_list<std::string> paths) {
    for (const std::string& path : paths) {
      handle_ = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
      if (handle_ != nullptr) return;
    }
    throw Unsupported(dlerror());
  }

  template <class Function>
  [[nodiscard]] Function* find(const char* name) const {
    return reinterpret_cast<Function*>(dlsym(handle_, name));
  }

  template <class Function>
  [[nodiscard]] Function* get(const char* name) const {
    if (auto* function = find<Function>(name)) return function;
    throw Unsupported(dlerror());
  }

 private:
  void* handle_ = nullptr;
};

}  // namespace warpmark
