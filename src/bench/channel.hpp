#pragma once

#include <string>

#include "run/json.hpp"

namespace warpmark {

// JSON messages, a line each, over a socket that it owns.
class Channel {
 public:
  enum class Outcome { kMessage, kClosed, kTimedOut };

  explicit Channel(int socket) : socket_(socket) {}
  Channel(const Channel&) = delete;
  Channel& operator=(const Channel&) = delete;
  ~Channel();

  // A dead peer shows on the next receive().
  void send(const Json& message) const;

  // Waits up to `seconds`; a signal also ends the wait.
  Outcome receive(Json& message, double seconds);

 private:
  int socket_;
  std::string pending_;
};

}  // namespace warpmark
