#pragma once

#include <optional>

#include "squeeze_excitation.h"

namespace zoo {

/// An expansion, a depthwise convolution, a gate and a projection, as the mobile networks have them.
class InvertedResidual : public Unit {
 public:
  struct Shape {
    int64_t kernel = 3;
    int64_t expanded = 0;  ///< There is no expansion if the input has as many channels.
    int64_t out_channels = 0;
    int64_t stride = 1;
    Activation activation = Activation::kRelu6;
    std::optional<SqueezeExcitation::Settings> gate;
    bool is_separable = false;  ///< MobileNetV1's: with an activation at the end, and never a shortcut.
    std::optional<int64_t> padding;
    bool pads_as_tensorflow = false;
    double drop_path = 0;
  };

  struct Names {
    LayerNames expansion;
    LayerNames depthwise;
    std::string gate;
    LayerNames projection;
  };

  static Names timm_names(bool expands);
  static Names zcls_names();

  InvertedResidual(int64_t in_channels, const Shape& shape, const dtengine::NormOptions& norm,
                   const Names& names, const std::vector<Names>& foreign = {});

  at::Tensor forward(const at::Tensor& input);
  /// Empty unless `forward` only runs them in turn.
  ConvLayers plain_layers() const {
    return has_shortcut_ || pads_depthwise_ || gate_ ? ConvLayers() : layers_;
  }

 private:
  bool has_shortcut_;
  bool pads_depthwise_;
  ConvLayers layers_;
  std::shared_ptr<SqueezeExcitation> gate_;
  std::shared_ptr<dtengine::DropPath> drop_path_;
};

/// TensorFlow's "same" padding for a layer that has none of its own: what is odd goes below and to the right.
at::Tensor padded_as_tensorflow(const at::Tensor& input, const ConvShape& shape);

}  // namespace zoo
