#pragma once

#include <string>
#include <string_view>

namespace warpmark::web {

// The source as HTML for a <pre>: a <span id="L1"> for each line, and in it a span of class
// comment, string, number, keyword or directive for each such token. `language` is "python" or
// "cpp"; any other is left plain.
std::string highlighted(std::string_view source, std::string_view language);

}  // namespace warpmark::web
