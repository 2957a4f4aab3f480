#include "layers/tuned_layers.h"

namespace dtengine {
namespace {

// ConvLayer has no accessors for these three. An explicit instantiation may name private members.
template <auto... kMembers>
struct LayerMembers {
  friend constexpr auto members_of_conv_layer() { return std::tuple(kMembers...); }
};
constexpr auto members_of_conv_layer();
template struct LayerMembers<&ConvLayer::activation_, &ConvLayer::label_, &ConvLayer::affine_>;

}  // namespace

bool TunedLayers::suit(std::span<const std::shared_ptr<ConvLayer>> layers) {
  return std::ranges::all_of(layers, [](const auto& layer) {
    return layer->conv() && (!layer->norm() || tuned::fusable(*layer->norm()) != nullptr);
  });
}

TunedLayers::TunedLayers(std::span<const std::shared_ptr<ConvLayer>> layers) {
  branches_.reserve(layers.size());
  layers_.reserve(layers.size());
  const auto [activation, label, affine] = members_of_conv_layer();
  for (const auto& layer : layers) {
    branches_.push_back(
        tuned::Branch::of(layer->conv().get(), layer->norm() ? tuned::fusable(*layer->norm()) : nullptr));
    layers_.push_back(
        {{&branches_.back(), 1}, (*layer).*activation, (*layer).*label, ((*layer).*affine).get()});
  }
}

}  // namespace dtengine
