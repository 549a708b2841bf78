// For the routine `empty`. It takes $SLEEP_MS, and notes each case in the file $CALL_LOG. On the
// case $FATAL_CASE it kills the process that supervises it, once.
#include <fcntl.h>
#include <unistd.h>
#include <warpmark/kernel.h>

#include <csignal>
#include <cstdio>
#include <cstdlib>

namespace {

long setting(const char* name) {
  const char* text = std::getenv(name);
  return text == nullptr ? 0 : std::atol(text);
}

}  // namespace

size_t warpmark_workspace_bytes(const WarpmarkCall* call) {
  const auto launches = static_cast<long>(call->scalars[0]);
  if (const char* log = std::getenv("CALL_LOG")) {
    const int file = open(log, O_WRONLY | O_CREAT | O_APPEND, 0600);
    dprintf(file, "%ld\n", launches);
    close(file);
  }
  if (launches == setting("FATAL_CASE") && open("killed", O_CREAT | O_EXCL, 0600) >= 0) {
    kill(getppid(), SIGKILL);
    pause();
  }
  return 0;
}

const char* warpmark_kernel(const WarpmarkCall* /*call*/) {
  usleep(1000 * setting("SLEEP_MS"));
  return nullptr;
}
