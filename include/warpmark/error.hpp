#pragma once

#include <stdexcept>

namespace warpmark {

// Everything that warpmark throws. The message names the cause.
class Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

// A wrong argument, flag or file. The command exits with status 2.
class InputError : public Error {
 public:
  using Error::Error;
};

// A valid request that this build, card or backend cannot serve. The message says what can be.
class Unsupported : public Error {
 public:
  using Error::Error;
};

// A failed CUDA call. The context may be unusable afterwards.
class DeviceError : public Error {
 public:
  using Error::Error;
};

}  // namespace warpmark
