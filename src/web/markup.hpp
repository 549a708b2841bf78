// Text made safe for the place where it goes.
#pragma once

#include <string>
#include <string_view>

namespace warpmark::web {

// For HTML and SVG, between tags or in a quoted attribute.
inline void append_escaped(std::string& html, std::string_view text) {
  for (const char letter : text) {
    switch (letter) {
      case '&':
        html += "&amp;";
        break;
      case '<':
        html += "&lt;";
        break;
      case '>':
        html += "&gt;";
        break;
      case '"':
        html += "&quot;";
        break;
      case '\'':
        html += "&apos;";
        break;
      default:
        html += letter;
    }
  }
}

inline std::string escaped(std::string_view text) {
  std::string html;
  append_escaped(html, text);
  return html;
}

}  // namespace warpmark::web
