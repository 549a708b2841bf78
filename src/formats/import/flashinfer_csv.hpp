// The CSV that flashinfer_benchmark.py writes.
#pragma once

#include <string_view>

#include "formats/import/session.hpp"

namespace warpmark::formats {

// Returns false, having done nothing, if `text` has no such header.
bool read_flashinfer_csv(Session& session, std::string_view text);

}  // namespace warpmark::formats
