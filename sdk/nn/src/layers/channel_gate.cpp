#include "dtengine/layers/channel_gate.h"

#include <ATen/ATen.h>
#include <ATen/record_function.h>

#include "dtengine/error.h"
#include "dtengine/layers/channels.h"
#include "layers/tuned_layers.h"

namespace dtengine {

at::Tensor ChannelGate::forward(const at::Tensor& input, const Epilogue& epilogue) const {
  const auto factors_from = [this](const at::Tensor& means) {
    const at::Tensor logits = ConvLayer::chain(layers, means);
    return is_hard ? at::hardsigmoid(logits) : logits.sigmoid();
  };
  return gated_sum(input, input.size(1), factors_from, epilogue);
}

at::Tensor ChannelGate::before_last_of(std::span<const std::shared_ptr<ConvLayer>> chain,
                                       const at::Tensor& input, const at::Tensor& residual) const {
  if (chain.size() < 2) throw Error("a gate within a chain needs a layer before it and one after it");
  if (input.is_cpu() && TunedLayers::suit(chain) && TunedLayers::suit(layers)) {
    RECORD_USER_SCOPE(ConvLayer::kChainLabel);
    const TunedLayers own(layers);
    const tuned::Gate gate{.layers = own.all(), .is_hard = is_hard};
    if (const auto output = tuned::fused_layers(input, TunedLayers(chain).all(), residual, nullptr, &gate))
      return *output;
  }
  return chain.back()->forward(forward(ConvLayer::chain(chain.first(chain.size() - 1), input)), residual);
}

}  // namespace dtengine
