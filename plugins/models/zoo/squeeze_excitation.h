#pragma once

#include "network.h"

namespace zoo {

/// Scales each channel by a gate that is computed from the means of all (Hu et al., 2018).
class SqueezeExcitation : public Unit {
 public:
  struct Settings {
    int64_t squeezed = 0;
    bool hard_gate = false;
    bool has_bias = true;
    Activation activation = Activation::kRelu;
    std::string first_name = "fc1";
    std::string second_name = "fc2";
  };

  SqueezeExcitation(int64_t channels, const Settings& settings) : hard_gate_(settings.hard_gate) {
    const auto add = [&](const std::string& name, int64_t inputs, int64_t outputs, Activation activation) {
      layers_.push_back(ConvLayer::create(
          *this, {.conv = name},
          {.in_channels = inputs, .out_channels = outputs, .kernel = 1, .bias = settings.has_bias},
          activation));
    };
    add(settings.first_name, channels, settings.squeezed, settings.activation);
    add(settings.second_name, settings.squeezed, channels, Activation::kNone);
    for (const char* name : {"fc1", "conv_reduce", "excitation.0"}) alias(name, settings.first_name);
    for (const char* name : {"fc2", "conv_expand", "excitation.2"}) alias(name, settings.second_name);
  }

  at::Tensor forward(const at::Tensor& input, const at::Tensor& residual = {}) {
    const at::Tensor gate = ConvLayer::chain(layers_, dtengine::global_average_pool(input));
    return dtengine::scale_and_add(input, hard_gate_ ? at::hardsigmoid(gate) : gate.sigmoid(), residual);
  }

 private:
  bool hard_gate_;
  ConvLayers layers_;
};

}  // namespace zoo
