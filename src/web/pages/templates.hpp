// Mustache over a Document. Templates are the .html files of assets/.
//
// A name may be followed by filters, as in {{observedAt|date}} or {{#mode|is:exact}}: see
// filters.cpp. Null, false, "" and an empty list or object skip a section. {{name}} is escaped;
// {{{name}}} is only for markup that this folder or charts/ has made.
#pragma once

#include <string>
#include <string_view>

#include "run/manifest/document.hpp"

namespace warpmark::web {

std::string render(std::string_view template_name, const Document& view);

// `filter` is a name, and perhaps a colon and an argument.
Document filtered(const Document& value, std::string_view filter);

// For a segment of a path, or a value in a query.
std::string url_encoded(std::string_view text);

}  // namespace warpmark::web
