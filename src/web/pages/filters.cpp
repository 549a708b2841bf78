// What may follow a '|' in a template.
#include <fmt/format.h>

#include <algorithm>
#include <cctype>
#include <map>

#include "index/display.hpp"
#include "run/manifest/names.hpp"
#include "warpmark/error.hpp"
#include "web/pages/templates.hpp"

namespace warpmark::web {
namespace {

using Filter = Document (*)(const Document& value, std::string_view argument);

// Null stays null.
template <std::string (*format)(double)>
Document of_number(const Document& value, std::string_view /*argument*/) {
  return value.is_number() ? Document(format(value.get<double>())) : Document();
}

template <std::string (*format)(const Document&)>
Document of_value(const Document& value, std::string_view /*argument*/) {
  return format(value);
}

std::string grouped_digits(double number) {
  std::string text = fmt::format("{:.0f}", number);
  for (auto at = std::ssize(text) - 3; at > 0; at -= 3) text.insert(text.begin() + at, ',');
  return text;
}

std::string three_digits(double number) {
  return number >= 100 ? grouped_digits(number) : fmt::format("{:.3g}", number);
}

std::string one_decimal(double number) {
  return fmt::format("{:.1f}", number);
}

std::string two_decimals(double number) {
  return fmt::format("{:.2f}", number);
}

std::string as_percent_of_inverse(double ratio) {
  return ratio > 0 ? three_digits(100 / ratio) : "";
}

// "could_not_reproduce" and "STATUS_TIMEOUT" give "Could not reproduce" and "Status timeout".
std::string sentence(const Document& value) {
  std::string text = joined(words_of(to_plain_text(value)), " ");
  if (!text.empty()) text[0] = static_cast<char>(std::toupper(text[0]));
  return text;
}

// A stored address becomes a link only if it is https.
std::string https_only(const Document& value) {
  const std::string text = to_plain_text(value);
  return text.starts_with("https://") ? text : "";
}

Document counted(const Document& value, std::string_view noun) {
  const double count = value.is_number() ? value.get<double>() : static_cast<double>(value.size());
  return fmt::format("{} {}{}", grouped_digits(count), noun, count == 1 ? "" : "s");
}

// An object as [{key, value}], for a template to walk.
Document entries(const Document& object, std::string_view /*argument*/) {
  Document list;
  for (const auto& [key, value] : members_of(object)) {
    append(list, object_of({{"key", key}, {"value", value}}));
  }
  return list;
}

Document hex_digits(const Document& digest, std::string_view count) {
  const std::string text = to_plain_text(digest);
  return text.substr(text.find(':') + 1, std::stoi(std::string(count)));
}

// A filter, from an expression in `value` and `argument`.
#define WARPMARK_FILTER(...)                                                          \
  [](const Document& value, [[maybe_unused]] std::string_view argument) -> Document { \
    return __VA_ARGS__;                                                               \
  }

const std::map<std::string_view, Filter> kFilters = {
    // Conditions.
    {"is", WARPMARK_FILTER(to_plain_text(value) == argument)},
    {"any", WARPMARK_FILTER(value.is_number() ? value.get<double>() > 0 : !value.empty())},
    {"below",
     WARPMARK_FILTER(value.is_number() && value.get<double>() < std::stod(std::string(argument)))},
    {"several", WARPMARK_FILTER(value.size() > 1)},
    // Figures.
    {"measurement", of_value<index::format_measurement>},
    {"duration", of_number<index::format_duration>},
    {"rank", of_value<index::format_rank>},
    {"metrics", of_value<index::format_source_metrics>},
    {"number", of_number<three_digits>},
    {"whole", of_number<grouped_digits>},
    {"tenths", of_number<one_decimal>},
    {"hundredths", of_number<two_decimals>},
    {"inverse-percent", of_number<as_percent_of_inverse>},
    {"count", counted},
    // Text.
    {"or", WARPMARK_FILTER(to_plain_text(value).empty() ? Document(argument) : value)},
    {"date", WARPMARK_FILTER(to_plain_text(value).substr(0, 10))},
    {"hex", hex_digits},
    {"sentence", of_value<sentence>},
    {"join", WARPMARK_FILTER(joined(strings_of(value), ", "))},
    {"json", WARPMARK_FILTER(value.dump(2, ' ', false, Document::error_handler_t::replace))},
    {"url", WARPMARK_FILTER(url_encoded(to_plain_text(value)))},
    {"https", of_value<https_only>},
    // Structure.
    {"first", WARPMARK_FILTER(items_of(value).empty() ? Document() : items_of(value).front())},
    {"entries", entries}};

}  // namespace

Document filtered(const Document& value, std::string_view filter) {
  const std::size_t colon = std::min(filter.find(':'), filter.size());
  const auto found = kFilters.find(filter.substr(0, colon));
  if (found == kFilters.end()) throw Error(fmt::format("there is no filter {}", filter));
  return found->second(value, filter.substr(std::min(colon + 1, filter.size())));
}

std::string url_encoded(std::string_view text) {
  std::string encoded;
  for (const unsigned char byte : text) {
    if (std::isalnum(byte) != 0 || byte == '-' || byte == '_' || byte == '.' || byte == ':') {
      encoded += static_cast<char>(byte);
    } else {
      encoded += fmt::format("%{:02X}", byte);
    }
  }
  return encoded;
}

}  // namespace warpmark::web
