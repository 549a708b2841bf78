// Digests that only this machine can work out.
#pragma once

#include <string>
#include <string_view>

namespace warpmark::index {

// 32 hex digits, from `text` and the machine's id and name, which they do not reveal.
std::string machine_seal(std::string_view text);

}  // namespace warpmark::index
