#include "run/manifest/canonical.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>

#include "run/manifest/document.hpp"
#include "run/sha256.hpp"
#include "warpmark/error.hpp"

namespace warpmark {
namespace {

constexpr std::string_view kDigestPrefix = "sha256:";

// UTF-8 and UTF-16 order differ in one place: U+E000..U+FFFF (lead bytes EE and EF) come after the
// surrogate pairs that stand for higher code points (F0..F4).
bool utf16_less(std::string_view a, std::string_view b) {
  const auto weight = [](unsigned char byte) { return byte >> 1 == 0x77 ? byte + 0x10 : byte; };
  return std::lexicographical_compare(a.begin(), a.end(), b.begin(), b.end(),
                                      [&](char x, char y) { return weight(x) < weight(y); });
}

void write_string(std::string_view text, std::string& out) {
  const bool plain = std::all_of(text.begin(), text.end(), [](unsigned char byte) {
    return byte >= 0x20 && byte != '"' && byte != '\\';
  });
  if (!plain) {
    out += to_json_text(std::string(text));  // nlohmann escapes exactly what the RFC does.
    return;
  }
  out += '"';
  out += text;
  out += '"';
}

// ECMAScript's Number::toString: the shortest digits, in positional form from 1e-6 up to 1e21.
void write_number(double number, std::string& out) {
  if (!std::isfinite(number)) throw InputError("JSON has no infinite or NaN numbers");
  if (number < 0) out += '-';
  std::array<char, 32> buffer{};
  const char* end =
      std::to_chars(buffer.begin(), buffer.end(), std::abs(number), std::chars_format::scientific)
          .ptr;
  const std::string_view scientific(buffer.data(), end);
  const std::string_view mantissa = scientific.substr(0, scientific.find('e'));
  const int exponent = std::stoi(std::string(scientific.substr(mantissa.size() + 1)));
  if (exponent < -6 || exponent >= 21) {
    out += fmt::format("{}e{:+}", mantissa, exponent);
    return;
  }
  std::string digits(mantissa);
  std::erase(digits, '.');
  if (exponent < 0) {
    out += "0." + std::string(-exponent - 1, '0') + digits;
  } else if (const std::size_t whole = exponent + 1; digits.size() <= whole) {
    out += digits + std::string(whole - digits.size(), '0');
  } else {
    out += digits.insert(whole, ".");
  }
}

void write_value(const Document& value, std::string& out);

void write_object(const Document& object, std::string& out) {
  std::vector<const Document::object_t::value_type*> members;
  members.reserve(object.size());
  for (const auto& entry : members_of(object)) members.push_back(&entry);
  std::sort(members.begin(), members.end(),
            [](const auto* a, const auto* b) { return utf16_less(a->first, b->first); });
  out += '{';
  for (const auto* entry : members) {
    if (entry != members.front()) out += ',';
    write_string(entry->first, out);
    out += ':';
    write_value(entry->second, out);
  }
  out += '}';
}

void write_value(const Document& value, std::string& out) {
  if (value.is_object()) {
    write_object(value, out);
  } else if (value.is_array()) {
    out += '[';
    for (const Document& item : items_of(value)) {
      if (out.back() != '[') out += ',';
      write_value(item, out);
    }
    out += ']';
  } else if (value.is_string()) {
    write_string(value.get_ref<const std::string&>(), out);
  } else if (const auto integer = integer_of(value)) {
    out += std::to_string(*integer);
  } else if (value.is_number()) {
    write_number(value.get<double>(), out);
  } else {
    out += to_json_text(value);
  }
}

}  // namespace

std::string canonical_json(const Document& value) {
  std::string out;
  write_value(value, out);
  return out;
}

std::string digest_of_bytes(std::string_view bytes) {
  return std::string(kDigestPrefix) + sha256_hex(bytes);
}

std::string digest_of_json(const Document& value) {
  return digest_of_bytes(canonical_json(value));
}

std::string short_digest(std::string_view digest, std::size_t digits) {
  return std::string(digest.substr(kDigestPrefix.size(), digits));
}

}  // namespace warpmark
