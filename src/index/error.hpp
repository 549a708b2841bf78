// A request that the index turns down, with what an HTTP problem reply needs.
#pragma once

#include <cstdint>
#include <string>

#include "warpmark/error.hpp"

namespace warpmark::index {

class Refusal : public InputError {
 public:
  // The values are HTTP statuses.
  enum Kind : std::uint16_t {
    kMalformed = 400,
    kNotFound = 404,
    kConflict = 409,
    kInvalid = 422,
    kOverLimit = 429
  };

  Refusal(Kind kind, const char* code, const std::string& message)
      : InputError(message), kind_(kind), code_(code) {}

  [[nodiscard]] Kind kind() const { return kind_; }
  // Such as "RUN_NOT_FOUND".
  [[nodiscard]] const char* code() const { return code_; }

 private:
  Kind kind_;
  const char* code_;
};

}  // namespace warpmark::index
