#include "bench/channel.hpp"

#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

#include <nlohmann/json.hpp>

namespace warpmark {

Channel::~Channel() {
  close(socket_);
}

void Channel::send(const Json& message) const {
  const std::string line = json_line(message) + '\n';
  for (std::string_view rest = line; !rest.empty();) {
    const ssize_t sent = ::send(socket_, rest.data(), rest.size(), MSG_NOSIGNAL);
    if (sent < 0 && errno != EINTR) return;
    rest.remove_prefix(std::max<ssize_t>(sent, 0));
  }
}

Channel::Outcome Channel::receive(Json& message, double seconds) {
  size_t end = pending_.find('\n');
  while (end == std::string::npos) {
    pollfd watched{socket_, POLLIN, 0};
    if (poll(&watched, 1, static_cast<int>(seconds * 1000)) <= 0) return Outcome::kTimedOut;
    std::array<char, 1 << 14> block{};
    const ssize_t received = read(socket_, block.data(), block.size());
    if (received <= 0) return Outcome::kClosed;
    pending_.append(block.data(), received);
    end = pending_.find('\n', pending_.size() - received);
  }
  message = Json::parse(std::string_view(pending_).substr(0, end), nullptr, false);
  pending_.erase(0, end + 1);
  return message.is_object() ? Outcome::kMessage : Outcome::kClosed;
}

}  // namespace warpmark
