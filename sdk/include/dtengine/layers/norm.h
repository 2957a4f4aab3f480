#pragma once

#include <torch/nn/module.h>

#include "dtengine/layers/activation.h"

namespace dtengine {

/// A normalisation of [N, C, H, W] that also applies what follows it.
class Norm : public torch::nn::Module {
 public:
  virtual at::Tensor forward(const at::Tensor& input, const Epilogue& epilogue) = 0;
};

struct BatchNormSettings {
  double eps = 1e-5;
  double momentum = 0.1;
};

/// PyTorch's BatchNorm2d, with the same parameters, buffers and arithmetic.
class BatchNorm : public Norm {
 public:
  explicit BatchNorm(int64_t channels, const BatchNormSettings& settings = {});

  at::Tensor forward(const at::Tensor& input, const Epilogue& epilogue) override;
  const BatchNormSettings& settings() const { return settings_; }

  at::Tensor weight;
  at::Tensor bias;
  at::Tensor running_mean;
  at::Tensor running_var;
  at::Tensor num_batches_tracked;

 private:
  BatchNormSettings settings_;
};

}  // namespace dtengine
