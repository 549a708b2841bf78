// The files of src/web/assets/, which are compiled into the program.
#pragma once

#include <optional>

#include "core/embedded.hpp"

namespace warpmark {

std::span<const EmbeddedFile> embedded_site();

namespace web {

inline std::optional<std::string_view> asset(std::string_view name) {
  for (const EmbeddedFile& file : embedded_site()) {
    if (file.name == name) return file.content;
  }
  return std::nullopt;
}

}  // namespace web
}  // namespace warpmark
