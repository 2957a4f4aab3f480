#include "inverted_residual.h"

namespace zoo {

InvertedResidual::Names InvertedResidual::timm_names(bool expands) {
  if (expands) return {{"conv_pw", "bn1"}, {"conv_dw", "bn2"}, "se", {"conv_pwl", "bn3"}};
  return {{}, {"conv_dw", "bn1"}, "se", {"conv_pw", "bn2"}};
}

InvertedResidual::Names InvertedResidual::zcls_names() {
  return {numbered("expansion", 0), {"conv1", "norm1"}, "attention", {"conv2", "norm2"}};
}

InvertedResidual::InvertedResidual(int64_t in_channels, const Shape& shape, const dtengine::NormOptions& norm,
                                   const Names& names, const std::vector<Names>& foreign)
    : has_shortcut_(shape.stride == 1 && in_channels == shape.out_channels && !shape.is_separable),
      pads_depthwise_(shape.pads_as_tensorflow && shape.stride > 1),
      drop_path_(register_module("drop_path", std::make_shared<dtengine::DropPath>(shape.drop_path))) {
  const auto add = [&](LayerNames Names::* part, const ConvShape& conv, Activation activation) {
    layers_.push_back(ConvLayer::create(*this, names.*part, conv, activation, norm));
    for (const Names& theirs : foreign) alias_layer(theirs.*part, names.*part);
  };
  const int64_t width = shape.expanded;
  if (width != in_channels)
    add(&Names::expansion, {.in_channels = in_channels, .out_channels = width, .kernel = 1},
        shape.activation);
  add(&Names::depthwise,
      {.in_channels = width,
       .out_channels = width,
       .kernel = shape.kernel,
       .stride = shape.stride,
       .padding = pads_depthwise_ ? 0 : shape.padding.value_or(shape.kernel / 2),
       .groups = width},
      shape.activation);
  if (shape.gate) {
    gate_ = dtengine::add_module(*this, names.gate, std::make_shared<SqueezeExcitation>(width, *shape.gate));
    for (const Names& theirs : foreign) alias(theirs.gate, names.gate);
  }
  add(&Names::projection, {.in_channels = width, .out_channels = shape.out_channels, .kernel = 1},
      shape.is_separable ? shape.activation : Activation::kNone);
}

at::Tensor InvertedResidual::forward(const at::Tensor& input) {
  at::Tensor x = input;
  std::span<const std::shared_ptr<ConvLayer>> rest = layers_;
  if (pads_depthwise_) {
    rest = rest.last(2);
    x = padded_as_tensorflow(layers_.size() > 2 ? layers_.front()->forward(x) : x, rest.front()->shape());
  }
  const bool drops = has_shortcut_ && drop_path_->drops();
  const at::Tensor residual = has_shortcut_ && !drops ? input : at::Tensor();
  x = gate_ ? gate_->gate().before_last_of(rest, x, residual) : ConvLayer::chain(rest, x, residual);
  return drops ? drop_path_->forward(x, input) : x;
}

at::Tensor padded_as_tensorflow(const at::Tensor& input, const ConvShape& shape) {
  const auto missing = [&](int axis) {
    const int64_t size = input.size(2 + axis);
    const int64_t stride = shape.stride->at(axis);
    return std::max<int64_t>(((size - 1) / stride * stride) + shape.kernel->at(axis) - size, 0);
  };
  return at::constant_pad_nd(input,
                             {missing(1) / 2, (missing(1) + 1) / 2, missing(0) / 2, (missing(0) + 1) / 2});
}

}  // namespace zoo
