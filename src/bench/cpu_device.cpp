#include <omp.h>
#include <sys/utsname.h>

#include <cstdlib>
#include <fstream>
#include <utility>

#include "bench/device.hpp"
#include "bench/stopwatch.hpp"
#include "core/build_config.hpp"
#include "core/host_device.hpp"
#include "warpmark/error.hpp"

namespace warpmark {
namespace {

// The value of the first "key: value" line of a file in /proc.
std::string proc_value(const char* path, std::string_view key) {
  std::ifstream file(path);
  for (std::string line; std::getline(file, line);) {
    const size_t value = line.find_first_not_of(" \t:", key.size());
    if (line.starts_with(key) && value != std::string::npos) return line.substr(value);
  }
  return "";
}

size_t memory_bytes(std::string_view key) {
  return std::stoull(proc_value("/proc/meminfo", key)) * 1024;
}

class HostTimer : public Timer {
 public:
  void time(const std::function<void()>& call) override {
    samples_.emplace_back();
    const Stopwatch stopwatch;
    call();
    samples_.back().span_us = stopwatch.microseconds();
  }

  std::vector<Sample> collect() override { return std::exchange(samples_, {}); }

 private:
  std::vector<Sample> samples_;
};

class CpuDevice : public Device {
 public:
  explicit CpuDevice(std::string why) : why_(std::move(why)) {}

  [[nodiscard]] Executor executor() const override { return {}; }

  Environment environment() override {
    utsname system{};
    uname(&system);
    const std::string model = proc_value("/proc/cpuinfo", "model name");
    return {.device = model.empty() ? "CPU" : model,
            .architecture = system.machine,
            .processors = omp_get_max_threads(),
            .memory_bytes = static_cast<int64_t>(memory_bytes("MemTotal")),
            .warpmark = kVersion};
  }

  [[nodiscard]] std::optional<Ceilings> ceilings() const override { return std::nullopt; }
  Conditions conditions() override { return {}; }

  std::byte* arena(size_t bytes) override {
    if (bytes > arena_bytes_) {
      arena_.reset();
      arena_.reset(
          static_cast<std::byte*>(std::aligned_alloc(4096, round_up<size_t>(bytes, 4096))));
      arena_bytes_ = arena_ ? bytes : 0;
      if (!arena_) throw Error("out of memory");
    }
    return arena_.get();
  }

  [[nodiscard]] size_t largest_arena_bytes() const override {
    return memory_bytes("MemAvailable") + arena_bytes_;
  }

  void synchronize() override {}

  Replay capture(const std::function<void()>& /*call*/) override {
    throw Unsupported("a CPU has no graphs");
  }

  void adapt(Protocol& protocol, std::vector<std::string>& notes) override {
    protocol = {.timer = "host", .cache = "warm", .launch = "eager"};
    if (!why_.empty()) notes.push_back(why_);
  }

  std::unique_ptr<Timer> make_timer(const Protocol& /*protocol*/) override {
    return std::make_unique<HostTimer>();
  }

 private:
  std::string why_;
  std::unique_ptr<std::byte, void (*)(void*)> arena_{nullptr, std::free};
  size_t arena_bytes_ = 0;
};

}  // namespace

std::unique_ptr<Device> open_cpu(std::string why) {
  return std::make_unique<CpuDevice>(std::move(why));
}

}  // namespace warpmark
