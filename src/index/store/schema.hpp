// The index's tables, as the steps that build them. A file's version is how many it has had.
#pragma once

#include <span>
#include <string_view>

#include "index/store/database.hpp"

namespace warpmark::index {

std::span<const std::string_view> schema_steps();

// Applies the missing steps in one transaction. Throws InputError, without having written, for a
// file with more steps than these or that is not an index.
void migrate(Database& database, std::span<const std::string_view> steps, std::string_view path);

}  // namespace warpmark::index
