#pragma once

#include <map>
#include <memory>
#include <vector>

#include "dtengine/layers/norm.h"

namespace dtengine {

using BatchNorms = std::vector<std::shared_ptr<BatchNorm>>;

/// Those within `root` that learn their statistics.
BatchNorms live_batch_norms(const torch::nn::Module& root);

/// LibTorch's own, by name, which the engine can only put in evaluation mode.
std::map<std::string, std::shared_ptr<torch::nn::Module>> torch_batch_norms(const torch::nn::Module& root);

/// Fixes the statistics of each batch norm that has no parameter left to train. Returns LibTorch's among
/// those, which have to be kept in evaluation mode.
std::vector<std::shared_ptr<torch::nn::Module>> fix_frozen_statistics(const torch::nn::Module& root);

/// Whether it is as `only_add` leaves it.
bool lacks_statistics(const BatchNorm& norm);

/// Measures the mean and variance of what some norms are given, for as long as it lives.
class PreciseBn {
 public:
  explicit PreciseBn(BatchNorms norms);
  ~PreciseBn();
  PreciseBn(const PreciseBn&) = delete;
  PreciseBn& operator=(const PreciseBn&) = delete;

  /// All that has been measured, as float64 sums that ranks can add up in place.
  const at::Tensor& sums() const { return sums_; }

  /// Makes them the running statistics of each norm that has seen enough.
  void replace_statistics() const { apply(/*keeps_function=*/false); }
  /// The same, but changes scale and shift too, so that the output in evaluation mode stays as it is.
  void recentre() const { apply(/*keeps_function=*/true); }

 private:
  void apply(bool keeps_function) const;

  BatchNorms norms_;
  at::Tensor sums_;                ///< [3, all channels]: the count, the sum, and the sum of squares.
  std::vector<at::Tensor> parts_;  ///< Each norm's view of them.
};

}  // namespace dtengine
