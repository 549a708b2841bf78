#pragma once

#include <cstddef>
#include <filesystem>
#include <string>

namespace warpmark {

// The bytes of a file or pipe. Throws an InputError that names it if it cannot be read, or is
// longer than `limit_bytes`.
std::string read_file(const std::filesystem::path& path, size_t limit_bytes = size_t{64} << 20);

// `$variable/warpmark`, or `$HOME/home_fallback/warpmark`, as the XDG specification has it.
std::filesystem::path xdg_folder(const char* variable, const char* home_fallback);

}  // namespace warpmark
