#include "web/route.hpp"

#include <fmt/format.h>

#include <charconv>

namespace warpmark::web {

index::Page Call::page() const {
  index::Page page{query("cursor")};
  if (const std::string text = query("limit"); !text.empty()) {
    const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), page.limit);
    if (error != std::errc() || *end != '\0' || page.limit < 1 || page.limit > index::kMaxRows) {
      throw Problem(400, "INVALID_LIMIT",
                    fmt::format("limit must be from 1 to {}", index::kMaxRows));
    }
  }
  return page;
}

index::RunFilter Call::run_filter() const {
  return {query("operation"), query("hardware"), query("source"), query("status"), query("since")};
}

Reply json_reply(const Document& document, int status) {
  return {status, "application/json", to_json_text(document)};
}

Reply as_download(Reply reply, std::string_view file_name) {
  reply.headers.emplace_back("Content-Disposition",
                             fmt::format(R"(attachment; filename="{}")", file_name));
  return reply;
}

}  // namespace warpmark::web
