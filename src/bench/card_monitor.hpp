#pragma once

#include <string>

#include "bench/shared_library.hpp"
#include "run/run.hpp"

namespace warpmark {

// Reads a card's clocks, throttling and processes through NVML. It changes nothing.
class CardMonitor {
 public:
  // Throws Unsupported if NVML does not load or does not know the card.
  explicit CardMonitor(const std::string& pci_bus_id);

  [[nodiscard]] std::string driver_version() const;
  [[nodiscard]] Conditions conditions() const;

 private:
  SharedLibrary nvml_{"libnvidia-ml.so.1"};
  void* card_ = nullptr;
};

// The worse of each reading.
Conditions worst_of(Conditions first, const Conditions& second);

}  // namespace warpmark
