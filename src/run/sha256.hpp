#pragma once

#include <string>
#include <string_view>

namespace warpmark {

std::string sha256_hex(std::string_view bytes);

}  // namespace warpmark
