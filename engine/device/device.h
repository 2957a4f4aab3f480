// Where and how the arithmetic runs.
#pragma once

#include <torch/nn/module.h>

#include <string>

#include "dtengine/options.h"
#include "dtengine/random.h"

namespace dtengine {

struct DeviceOptions {
  std::string device = "auto";
  std::string precision = "fp32";
  bool deterministic = true;
  std::string kernels = "tuned";
  AutoCount threads;

  void declare(Schema& schema);
};

class Device {
 public:
  /// Also applies the settings that hold for the whole process.
  explicit Device(const DeviceOptions& options);

  at::Device torch_device() const { return device_; }
  /// Of images and of convolutions' weights.
  at::MemoryFormat layout() const { return layout_; }
  int threads() const { return threads_; }
  /// "cpu, 2 threads, tuned kernels (AVX2)"
  const std::string& description() const { return description_; }

  /// Moves the model here, in this device's layout.
  void place(torch::nn::Module& model) const;

 private:
  at::Device device_ = at::kCPU;
  at::MemoryFormat layout_;
  int threads_;
  std::string description_;
};

/// Seeds LibTorch's generators, from which initial weights and dropout draw.
void seed_generators(Rng rng);

/// The cores that this process may use, within its affinity mask and its container's quota.
int available_cores();

}  // namespace dtengine
