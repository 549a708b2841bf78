#pragma once

#include <span>
#include <string_view>

namespace warpmark {

// A file compiled into the program by warpmark_embed() in cmake/Sources.cmake.
struct EmbeddedFile {
  std::string_view name;
  std::string_view content;
};

}  // namespace warpmark
