#pragma once

#include "dtengine/layers/channel_gate.h"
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

  SqueezeExcitation(int64_t channels, const Settings& settings) : gate_{.is_hard = settings.hard_gate} {
    const auto add = [&](const std::string& name, int64_t inputs, int64_t outputs, Activation activation) {
      gate_.layers.push_back(ConvLayer::create(
          *this, {.conv = name},
          {.in_channels = inputs, .out_channels = outputs, .kernel = 1, .bias = settings.has_bias},
          activation));
    };
    add(settings.first_name, channels, settings.squeezed, settings.activation);
    add(settings.second_name, settings.squeezed, channels, Activation::kNone);
    for (const char* name : {"fc1", "conv_reduce", "excitation.0"}) alias(name, settings.first_name);
    for (const char* name : {"fc2", "conv_expand", "excitation.2"}) alias(name, settings.second_name);
  }

  at::Tensor forward(const at::Tensor& input, const dtengine::Epilogue& epilogue = {}) {
    return gate_.forward(input, epilogue);
  }

  const dtengine::ChannelGate& gate() const { return gate_; }

 private:
  dtengine::ChannelGate gate_;
};

}  // namespace zoo
