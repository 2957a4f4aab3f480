#pragma once

#include <memory>
#include <string>

#include "dtengine/layers/conv_layer.h"

namespace zoo {

/// Scales each channel by a gate that is computed from the means of all (Hu et al., 2018).
class SqueezeExcitation : public torch::nn::Module {
 public:
  struct Settings {
    int64_t channels = 0;
    int64_t squeezed = 0;
    bool hard_gate = false;
    std::string first_name = "fc1";
    std::string second_name = "fc2";
  };

  explicit SqueezeExcitation(const Settings& settings)
      : hard_gate_(settings.hard_gate),
        first_(dtengine::ConvLayer::create(
            *this, {.conv = settings.first_name},
            {.in_channels = settings.channels, .out_channels = settings.squeezed, .kernel = 1, .bias = true},
            dtengine::Activation::kRelu)),
        second_(dtengine::ConvLayer::create(*this, {.conv = settings.second_name},
                                            {.in_channels = settings.squeezed,
                                             .out_channels = settings.channels,
                                             .kernel = 1,
                                             .bias = true})) {}

  at::Tensor forward(const at::Tensor& input) {
    const at::Tensor gate = second_->forward(first_->forward(at::adaptive_avg_pool2d(input, {1, 1})));
    return input * (hard_gate_ ? at::hardsigmoid(gate) : gate.sigmoid());
  }

 private:
  bool hard_gate_;
  std::shared_ptr<dtengine::ConvLayer> first_;
  std::shared_ptr<dtengine::ConvLayer> second_;
};

}  // namespace zoo
