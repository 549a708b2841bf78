// HTTP/1.1, by cpp-httplib, with limits on what a client may send.
#pragma once

#include <functional>
#include <string>

#include "web/http/message.hpp"

namespace warpmark::web {

// Both are called from many threads at once.
struct Responder {
  std::function<Reply(const Request&)> answer;
  // For a request that is malformed or past a limit, and so may be incomplete.
  std::function<Reply(const Request&, const Problem&)> refuse;
};

// Serves until the process ends. Port 0 takes a free one, which `on_listening` is told.
void serve_http(const std::string& host, int port, const Responder& responder,
                const std::function<void(int port)>& on_listening);

}  // namespace warpmark::web
