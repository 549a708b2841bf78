// RFC 8785 canonical JSON, and the digests made from it.
#pragma once

#include <string>
#include <string_view>

#include "run/manifest/document.hpp"

namespace warpmark {

std::string canonical_json(const Document& value);
// "sha256:" and 64 hexadecimal digits.
std::string digest_of_bytes(std::string_view bytes);
std::string digest_of_json(const Document& value);
// The first digits of a digest, for names and display.
std::string short_digest(std::string_view digest, std::size_t digits = 8);

}  // namespace warpmark
