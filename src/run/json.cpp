#include "run/json.hpp"

#include <nlohmann/json.hpp>

#include "warpmark/error.hpp"

namespace warpmark {

std::string json_line(const Json& value) {
  return value.dump(-1, ' ', false, Json::error_handler_t::replace);
}

Json parse_json_object(std::string_view text) {
  constexpr int kMaxDepth = 16;
  Json line = Json::parse(
      text,
      [](int depth, Json::parse_event_t /*event*/, Json& /*value*/) {
        if (depth > kMaxDepth) throw InputError("nested too deeply");
        return true;
      },
      false);
  if (line.is_discarded()) throw InputError("not valid JSON");
  if (!line.is_object()) throw InputError("expected a JSON object");
  return line;
}

}  // namespace warpmark
