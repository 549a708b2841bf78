// From the index's views (index/views.hpp) to what is drawn of them.
#pragma once

#include <string>

#include "run/manifest/document.hpp"

namespace warpmark::web {

// `primary` says what the values measure, and in what unit.
std::string sweep_figure(const Document& sweep, const Document& primary);
std::string history_figure(const Document& history, const Document& primary);
std::string samples_figure(const Document& samples_ns);
std::string roofline_figure(const Document& headroom);

// Gives each row of one comparison group `gap` ("1.22× slower") and `barPercent` for its speed.
void add_relative_speeds(Document& rows);

}  // namespace warpmark::web
