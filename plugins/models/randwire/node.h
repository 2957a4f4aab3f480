#pragma once

#include <memory>
#include <vector>

#include "dtengine/layers/conv_layer.h"

namespace zoo {

struct NodeShape {
  int64_t in_channels = 0;
  int64_t out_channels = 0;
  int64_t stride = 1;
  bool has_depthwise = true;
  bool has_relu = true;
};

/// ReLU, depthwise 3x3, pointwise 1x1, norm.
class Node : public torch::nn::Module {
 public:
  Node(const NodeShape& shape, const dtengine::NormOptions& norm) : has_relu_(shape.has_relu) {
    const int64_t width = shape.in_channels;
    if (shape.has_depthwise) {
      layers_.push_back(dtengine::ConvLayer::create(
          *this, {.conv = "depthwise"},
          {.in_channels = width, .out_channels = width, .stride = shape.stride, .groups = width}));
    }
    layers_.push_back(
        dtengine::ConvLayer::create(*this, {.conv = "pointwise", .norm = "bn"},
                                    {.in_channels = width, .out_channels = shape.out_channels, .kernel = 1},
                                    dtengine::Activation::kNone, norm));
  }

  at::Tensor forward(const at::Tensor& input) {
    // Routing can send a lone sample to a node. If its map is one pixel, it has no statistics of its own.
    const int64_t stride = layers_.front()->shape().stride->at(0);
    const bool is_lone =
        is_training() && input.size(0) == 1 && std::max(input.size(2), input.size(3)) <= stride;
    if (is_lone) eval();
    at::Tensor output = dtengine::ConvLayer::chain(layers_, has_relu_ ? at::relu(input) : input);
    if (is_lone) train();
    return output;
  }

 private:
  bool has_relu_;
  std::vector<std::shared_ptr<dtengine::ConvLayer>> layers_;
};

}  // namespace zoo
