#include "dtengine/error.h"
#include "dtengine/layers/norm.h"
#include "dtengine/text.h"
#include "layers/fused_batch_norm.h"

namespace dtengine {

BatchNorm::BatchNorm(int64_t channels, const BatchNormSettings& settings) : settings_(settings) {
  weight = register_parameter("weight", torch::ones({channels}));
  bias = register_parameter("bias", torch::zeros({channels}));
  running_mean = register_buffer("running_mean", torch::zeros({channels}));
  running_var = register_buffer("running_var", torch::ones({channels}));
  num_batches_tracked = register_buffer("num_batches_tracked", torch::zeros({}, torch::kLong));
}

at::Tensor BatchNorm::forward(const at::Tensor& input, const Epilogue& epilogue) {
  if (input.dim() != 4 || input.size(1) != weight.numel()) {
    throw Error(
        concat("a batch norm of ", weight.numel(), " channels was given a tensor of shape ", input.sizes()));
  }
  if (is_training()) {
    if (input.numel() == weight.numel() && !sum_over_ranks_) {
      throw InputError(
          "batch norm cannot train on one value for each channel; raise data.batch_size, lower "
          "train.accumulate, or use larger images");
    }
    num_batches_tracked.add_(1);
  }
  if ((is_training() && sum_over_ranks_) || suits_tuned_passes(input, *this, epilogue)) {
    return fused_batch_norm(input, *this, epilogue);
  }
  return epilogue.apply(at::batch_norm(input, weight, bias, running_mean, running_var, is_training(),
                                       settings_.momentum, settings_.eps, /*cudnn_enabled=*/true));
}

}  // namespace dtengine
