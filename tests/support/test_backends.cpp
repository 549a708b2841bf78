#include "support/test_backends.hpp"

namespace warpmark {
namespace {

class FunctionBackend : public Backend {
 public:
  explicit FunctionBackend(TestKernel kernel) : kernel_(std::move(kernel)) {}
  void call(const Call& call) override { kernel_(call); }

 private:
  TestKernel kernel_;
};

}  // namespace

Device& test_device(bool gpu) {
  static std::array<Device*, 2> devices{};  // never closed: CUDA may be gone by then
  Device*& device = devices.at(gpu ? 1 : 0);
  if (device == nullptr) device = open_device(gpu ? "cuda:0" : "cpu").release();
  return *device;
}

Request quick_request(std::string routine, Axes axes) {
  return {.routine = std::move(routine), .axes = std::move(axes), .sampling = {3, 0}};
}

std::map<std::string, Run> measure_kernels(Request request, Device& device,
                                           const std::map<std::string, TestKernel>& kernels) {
  for (const auto& kernel : kernels) request.backends.push_back({kernel.first});
  const auto factory = [&](const BackendChoice& choice,
                           const BackendContext& context) -> std::unique_ptr<Backend> {
    if (!kernels.contains(choice.name)) return make_native_backend(choice, context);
    return std::make_unique<FunctionBackend>(kernels.at(choice.name));
  };
  Witness nobody;
  std::map<std::string, Run> runs;
  for (const Run& run : measure(request, device, factory, nobody)) runs[run.backend] = run;
  return runs;
}

}  // namespace warpmark
