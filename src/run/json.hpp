#pragma once

#include <nlohmann/json_fwd.hpp>
#include <string>

namespace warpmark {

// Sources that look inside a value include <nlohmann/json.hpp> themselves.
using Json = nlohmann::json;

// One line. Bytes that are not UTF-8 become U+FFFD, since messages quote users' files.
std::string json_line(const Json& value);

// Throws InputError, also for nesting that is deeper than any of our formats.
Json parse_json_object(std::string_view text);

}  // namespace warpmark
