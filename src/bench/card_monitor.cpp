// Not every toolkit ships nvml.h, so the few signatures and constants are spelt out here.
#include "bench/card_monitor.hpp"

#include <algorithm>
#include <array>

namespace warpmark {
namespace {

constexpr int kSuccess = 0;
constexpr int kSmClock = 1;
constexpr int kMemoryClock = 2;

struct ThrottleReason {
  unsigned long long mask;
  const char* name;
};

constexpr std::array kThrottleReasons{
    ThrottleReason{0x04, "power cap"},   ThrottleReason{0x08, "hardware slowdown"},
    ThrottleReason{0x10, "sync boost"},  ThrottleReason{0x60, "temperature"},
    ThrottleReason{0x80, "power brake"},
};

}  // namespace

CardMonitor::CardMonitor(const std::string& pci_bus_id) {
  const auto find_card = nvml_.get<int(const char*, void**)>("nvmlDeviceGetHandleByPciBusId_v2");
  if (nvml_.get<int()>("nvmlInit_v2")() != kSuccess ||
      find_card(pci_bus_id.c_str(), &card_) != kSuccess) {
    throw Unsupported("NVML does not find the card");
  }
}

std::string CardMonitor::driver_version() const {
  std::array<char, 80> text{};
  nvml_.get<int(char*, unsigned)>("nvmlSystemGetDriverVersion")(text.data(), text.size());
  return text.data();
}

// A query that the card does not support leaves its zero.
Conditions CardMonitor::conditions() const {
  const auto clock_mhz = [&](int domain) {
    unsigned megahertz = 0;
    nvml_.get<int(void*, int, unsigned*)>("nvmlDeviceGetClockInfo")(card_, domain, &megahertz);
    return static_cast<int>(megahertz);
  };
  Conditions conditions{clock_mhz(kSmClock), clock_mhz(kMemoryClock)};

  unsigned long long reasons = 0;
  nvml_.get<int(void*, unsigned long long*)>("nvmlDeviceGetCurrentClocksEventReasons")(card_,
                                                                                       &reasons);
  for (const ThrottleReason& reason : kThrottleReasons) {
    if ((reasons & reason.mask) != 0) conditions.throttling.emplace_back(reason.name);
  }

  // With no room for records it reports their number. One is this process; ids cannot tell which,
  // since a container has its own.
  unsigned processes = 0;
  nvml_.get<int(void*, unsigned*, void*)>("nvmlDeviceGetComputeRunningProcesses_v3")(
      card_, &processes, nullptr);
  conditions.other_processes = std::max(static_cast<int>(processes) - 1, 0);
  return conditions;
}

Conditions worst_of(Conditions first, const Conditions& second) {
  first.sm_clock_mhz = std::min(first.sm_clock_mhz, second.sm_clock_mhz);
  first.memory_clock_mhz = std::min(first.memory_clock_mhz, second.memory_clock_mhz);
  first.other_processes = std::max(first.other_processes, second.other_processes);
  for (const std::string& reason : second.throttling) {
    if (std::ranges::count(first.throttling, reason) == 0) first.throttling.push_back(reason);
  }
  return first;
}

}  // namespace warpmark
