#include "web/http/connection.hpp"

#include <netdb.h>
#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>

namespace warpmark::web {

// Closing over unread input resets the connection, and the client loses the reply that says why.
Connection::~Connection() {
  shutdown(socket_, SHUT_WR);
  allow(0, std::chrono::seconds(1));
  while (wait_for_input()) unread_ = {};
  close(socket_);
}

std::string Connection::peer_address() const {
  sockaddr_storage storage{};
  socklen_t size = sizeof storage;
  auto* address = reinterpret_cast<sockaddr*>(&storage);
  std::array<char, NI_MAXHOST> text{};
  if (getpeername(socket_, address, &size) == 0) {
    getnameinfo(address, size, text.data(), text.size(), nullptr, 0, NI_NUMERICHOST);
  }
  return text.data();
}

void Connection::allow(std::size_t bytes, std::chrono::seconds time) {
  allowance_bytes_ = bytes;
  deadline_ = std::chrono::steady_clock::now() + time;
}

bool Connection::wait_for_input() {
  while (unread_.empty()) {
    const auto left = std::chrono::duration_cast<std::chrono::milliseconds>(
        deadline_ - std::chrono::steady_clock::now());
    if (!flush() || left.count() <= 0) return false;
    pollfd watch{socket_, POLLIN, 0};
    if (poll(&watch, 1, static_cast<int>(left.count())) <= 0) continue;
    const ssize_t size = recv(socket_, input_.data(), input_.size(), 0);
    if (size <= 0) return false;
    unread_ = {input_.data(), static_cast<std::size_t>(size)};
  }
  return true;
}

ssize_t Connection::read(char* destination, std::size_t size) {
  if (allowance_is_spent() || !wait_for_input()) return -1;
  const std::size_t copied = unread_.copy(destination, std::min(size, allowance_bytes_));
  unread_.remove_prefix(copied);
  allowance_bytes_ -= copied;
  return static_cast<ssize_t>(copied);
}

bool Connection::write(std::string_view bytes) {
  if (bytes.size() <= input_.size()) {
    unsent_ += bytes;
    return true;
  }
  const bool sent = send_all(unsent_, MSG_MORE) && send_all(bytes, 0);
  unsent_.clear();
  return sent;
}

bool Connection::flush() {
  const bool sent = send_all(unsent_, 0);
  unsent_.clear();
  return sent;
}

bool Connection::send_all(std::string_view bytes, int flags) const {
  while (!bytes.empty()) {
    const ssize_t sent = send(socket_, bytes.data(), bytes.size(), flags | MSG_NOSIGNAL);
    if (sent < 0 && errno != EINTR) return false;
    bytes.remove_prefix(std::max<ssize_t>(sent, 0));
  }
  return true;
}

}  // namespace warpmark::web
