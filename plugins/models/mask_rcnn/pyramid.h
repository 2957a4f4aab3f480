#pragma once

#include <torch/nn/init.h>

#include "dtengine/backbone.h"
#include "dtengine/layers/conv_layer.h"

namespace rcnn {

/// A backbone with a feature pyramid (Lin et al., 2017).
class Pyramid : public torch::nn::Module {
 public:
  Pyramid(dtengine::Backbone body, int64_t width) : body_(std::move(body)) {
    register_module("body", body_.model());
    for (const dtengine::FeatureInfo& level : body_.levels()) {
      const auto layer = [&](const char* name, int64_t inputs, int64_t kernel) {
        auto created = dtengine::ConvLayer::create(
            *this, {.conv = dtengine::concat("fpn.", name, '.', outputs_.size(), ".0")},
            {.in_channels = inputs, .out_channels = width, .kernel = kernel, .bias = true});
        torch::nn::init::kaiming_uniform_(created->conv()->weight, 1);
        return created;
      };
      laterals_.push_back(layer("inner_blocks", level.channels, 1));
      outputs_.push_back(layer("layer_blocks", width, 3));
    }
  }

  const dtengine::Backbone& body() const { return body_; }

  /// A map for each of the body's, finest first, and then every second pixel of the last.
  std::vector<at::Tensor> forward(const at::Tensor& pixels) {
    std::vector<at::Tensor> maps = body_.forward(pixels);
    at::Tensor above;
    for (size_t i = maps.size(); i-- > 0;) {
      above = laterals_[i]->forward(maps[i], above.defined() ? enlarged(above, maps[i]) : above);
      maps[i] = outputs_[i]->forward(above);
    }
    maps.push_back(at::avg_pool2d(maps.back(), 1, 2));
    return maps;
  }

 private:
  static at::Tensor enlarged(const at::Tensor& map, const at::Tensor& like) {
    // It only copies values, but CUDA's autocast would widen them.
    const c10::impl::ExcludeDispatchKeyGuard no_autocast(c10::autocast_dispatch_keyset);
    return at::upsample_nearest2d(map, like.sizes().slice(2));
  }

  dtengine::Backbone body_;
  std::vector<std::shared_ptr<dtengine::ConvLayer>> laterals_;
  std::vector<std::shared_ptr<dtengine::ConvLayer>> outputs_;
};

}  // namespace rcnn
