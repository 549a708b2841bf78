#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "ops/operator.hpp"

namespace warpmark {

using DeviceBytes = std::shared_ptr<std::byte>;

// Every byte is `byte`. 0xFF is NaN in all floating types.
DeviceBytes device_bytes(size_t count, uint8_t byte = 0xFF);

// One case of an operator in GPU memory, for tests that change inputs by hand between calls.
class DeviceCase {
 public:
  DeviceCase(std::string_view routine, const Axes& axes, uint64_t seed = 1);

  // The view may be replaced.
  Tensor& tensor(std::string_view name);
  LaunchOptions launch;

  [[nodiscard]] Call call() const;

  // Poisons the outputs, calls the tuned kernel and waits for it.
  void run();
  void poison_outputs();

  // Empty if every output element is within its tolerance of the fp64 reference.
  [[nodiscard]] std::string errors() const;

  // The bytes of all outputs.
  [[nodiscard]] std::vector<uint8_t> output_bits() const;

  std::vector<float> read(std::string_view name);
  std::vector<int32_t> read_indices(std::string_view name);
  void write_indices(std::string_view name, const std::vector<int32_t>& values);

 private:
  const Operator& operator_;
  Problem problem_;
  std::vector<DeviceBytes> memory_;
  std::vector<Tensor> tensors_;
  Workspace workspace_;
};

}  // namespace warpmark
