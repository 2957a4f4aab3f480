#include "layers/tuned_layers.h"

namespace dtengine {

bool TunedLayers::suit(std::span<const std::shared_ptr<ConvLayer>> layers) {
  return std::ranges::all_of(layers, [](const auto& layer) {
    return layer->conv() && (!layer->norm() || tuned::fusable(*layer->norm()) != nullptr);
  });
}

TunedLayers::TunedLayers(std::span<const std::shared_ptr<ConvLayer>> layers) {
  branches_.reserve(layers.size());
  layers_.reserve(layers.size());
  for (const auto& layer : layers) {
    branches_.push_back(
        tuned::Branch::of(layer->conv().get(), layer->norm() ? tuned::fusable(*layer->norm()) : nullptr));
    layers_.push_back({{&branches_.back(), 1}, layer->activation_, layer->label_, layer->affine_.get()});
  }
}

}  // namespace dtengine
