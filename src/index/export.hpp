#pragma once

#include <functional>
#include <string_view>

#include "index/store/catalog.hpp"

namespace warpmark::index {

// Hands `write` the catalog as Zstandard-compressed JSON Lines, piece by piece.
void export_catalog(Index& index, Audience audience,
                    const std::function<void(std::string_view)>& write);

}  // namespace warpmark::index
