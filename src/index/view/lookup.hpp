// From the names that people and URLs use to row keys. All throw Refusal (404).
#pragma once

#include <cstdint>
#include <string_view>

#include "index/index.hpp"

namespace warpmark::index {

std::int64_t run_key(Index& index, std::string_view name);
std::int64_t implementation_key(Index& index, std::string_view name);
std::int64_t operation_key(Index& index, std::string_view name);

[[noreturn]] void throw_not_found(const char* code, std::string_view what, std::string_view name);

}  // namespace warpmark::index
