#include "run/files.hpp"

#include <fmt/format.h>

#include <array>
#include <cstdlib>
#include <cstring>
#include <fstream>

#include "warpmark/error.hpp"

namespace warpmark {

std::string read_file(const std::filesystem::path& path, size_t limit_bytes) {
  std::ifstream file(path, std::ios::binary);
  std::string bytes;
  std::array<char, 1 << 16> block{};
  while (file.read(block.data(), block.size()).gcount() > 0) {
    bytes.append(block.data(), file.gcount());
    if (bytes.size() > limit_bytes) {
      throw InputError(
          fmt::format("{} is larger than the limit of {} MiB", path.string(), limit_bytes >> 20));
    }
  }
  if (!file.eof()) {
    throw InputError(fmt::format("cannot read {}: {}", path.string(), std::strerror(errno)));
  }
  return bytes;
}

std::filesystem::path xdg_folder(const char* variable, const char* home_fallback) {
  const char* base = std::getenv(variable);
  if (base != nullptr && *base == '/') return std::filesystem::path(base) / "warpmark";
  const char* home = std::getenv("HOME");
  if (home == nullptr) throw Error(fmt::format("neither {} nor HOME is set", variable));
  return std::filesystem::path(home) / home_fallback / "warpmark";
}

}  // namespace warpmark
