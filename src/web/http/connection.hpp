// A client's socket, from which only so many bytes are read, for only so long.
#pragma once

#include <sys/types.h>

#include <array>
#include <chrono>
#include <string>
#include <string_view>

namespace warpmark::web {

class Connection {
 public:
  explicit Connection(int socket) : socket_(socket) {}
  Connection(const Connection&) = delete;
  Connection& operator=(const Connection&) = delete;
  ~Connection();

  [[nodiscard]] int descriptor() const { return socket_; }
  [[nodiscard]] std::string peer_address() const;

  // Reads fail once they would pass either.
  void allow(std::size_t bytes, std::chrono::seconds time);
  [[nodiscard]] bool allowance_is_spent() const { return allowance_bytes_ == 0; }
  // False if the client has gone, or stays silent past the time allowed.
  bool wait_for_input();
  ssize_t read(char* destination, std::size_t size);

  // Short pieces wait for flush(), so that a small reply is one packet.
  bool write(std::string_view bytes);
  bool flush();

 private:
  [[nodiscard]] bool send_all(std::string_view bytes, int flags) const;

  int socket_;
  std::size_t allowance_bytes_ = 0;
  std::chrono::steady_clock::time_point deadline_;
  std::array<char, 16384> input_{};
  std::string_view unread_;
  std::string unsent_;
};

}  // namespace warpmark::web
