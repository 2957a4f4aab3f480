#pragma once

#include <torch/nn/module.h>

#include <string>
#include <vector>

#include "engine/distributed/process_group.h"

namespace dtengine {

/// The one collective that follows a step's gradients. It sums the step's numbers over ranks, and leaves
/// every rank with the same buffers, which is why rank 0's checkpoint holds the state of them all.
class StepExchange {
 public:
  /// Buffers that match `averaged` become the mean over ranks, weighted by batch size; the others, rank 0's.
  /// Throws InputError for a pattern that matches no floating-point buffer.
  StepExchange(ProcessGroup group, const torch::nn::Module& model, std::vector<std::string> averaged);

  /// `numbers` is float64 and `share` is this rank's part of the batch.
  at::Tensor operator()(const at::Tensor& numbers, double share) const;

 private:
  ProcessGroup group_;
  const torch::nn::Module& model_;
  std::vector<std::string> averaged_;
};

/// Gives every rank rank 0's parameters and buffers.
void broadcast_weights(const ProcessGroup& group, const torch::nn::Module& model);

}  // namespace dtengine
