#pragma once

#include <torch/nn/module.h>

#include <functional>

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
  /// Replaces a float64 tensor, in place, with its sum over ranks.
  using SumOverRanks = std::function<void(const at::Tensor&)>;

  explicit BatchNorm(int64_t channels, const BatchNormSettings& settings = {});

  at::Tensor forward(const at::Tensor& input, const Epilogue& epilogue) override;
  const BatchNormSettings& settings() const { return settings_; }

  /// From now on, training takes its statistics over several ranks. The engine calls this for `sync_bn`.
  void share_statistics(SumOverRanks sum) { sum_over_ranks_ = std::move(sum); }
  const SumOverRanks& sum_over_ranks() const { return sum_over_ranks_; }

  at::Tensor weight;
  at::Tensor bias;
  at::Tensor running_mean;
  at::Tensor running_var;
  at::Tensor num_batches_tracked;

 private:
  BatchNormSettings settings_;
  SumOverRanks sum_over_ranks_;
};

}  // namespace dtengine
