#include "bench/device.hpp"

#include <fmt/format.h>

#include <charconv>

#include "core/build_config.hpp"
#include "warpmark/error.hpp"

namespace warpmark {
namespace {

int ordinal_of(const std::string& name) {
  if (name == "auto" || name == "cuda") return 0;
  int ordinal = -1;
  const char* end = name.data() + name.size();
  if (!name.starts_with("cuda:") || std::from_chars(name.data() + 5, end, ordinal).ptr != end ||
      ordinal < 0) {
    throw InputError(fmt::format("--device must be auto, cpu or cuda:N, not '{}'", name));
  }
  return ordinal;
}

}  // namespace

int gpu_count() {
  if constexpr (kBuiltWithCuda) return cuda_device_count();
  return 0;
}

std::unique_ptr<Device> open_device(const std::string& name) {
  if (name == "cpu") return open_cpu();
  [[maybe_unused]] const int ordinal = ordinal_of(name);
  try {
    if constexpr (kBuiltWithCuda) return open_gpu(ordinal);
    throw Unsupported("this build has no CUDA; with the toolkit installed, run `make`");
  } catch (const Unsupported& error) {
    if (name != "auto") throw InputError(fmt::format("cannot use {}: {}", name, error.what()));
    return open_cpu(fmt::format("no GPU, so this ran on the CPU ({})", error.what()));
  }
}

}  // namespace warpmark
