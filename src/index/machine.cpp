#include "index/machine.hpp"

#include <unistd.h>

#include <array>
#include <fstream>

#include "run/sha256.hpp"

namespace warpmark::index {

std::string machine_seal(std::string_view text) {
  static const std::string kIdentity = [] {
    std::string id;
    std::ifstream("/etc/machine-id") >> id;
    std::array<char, 256> host{};
    gethostname(host.data(), host.size() - 1);
    return "warpmark " + id + host.data();
  }();
  return sha256_hex(kIdentity + std::string(text)).substr(0, 32);
}

}  // namespace warpmark::index
