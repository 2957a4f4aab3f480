// A classifier that can also be the backbone of a detector or of unet. One that only gives logits may derive
// from dtengine::Classifier; for other losses, or for a detector, derive from dtengine::Model.
#include "dtengine/backbone.h"
#include "dtengine/layers/conv_layer.h"
#include "dtengine/layers/transformer.h"
#include "dtengine/plugin.h"

namespace {

class SmallNet : public dtengine::BackboneModel {
 public:
  // What a config may set. Checks, help and the resolved config all come from here.
  struct Options : dtengine::ClassifierOptions {
    int width = 16;

    void declare(dtengine::Schema& schema) {
      ClassifierOptions::declare(schema);
      schema.add("width", width, "channels of the first layer").at_least(1);
    }
  };

  // Register all that training changes: a checkpoint holds parameters and buffers, and nothing else.
  SmallNet(const Options& options, const Context& context) : BackboneModel(options) {
    int64_t channels = context.in_channels;
    for (int i = 0; i < 3; ++i) {
      const std::string number = std::to_string(i + 1);
      const int64_t width = int64_t{options.width} << i;
      // A ConvLayer gets the tuned kernels, blocks and SyncBN. A torch::nn::Conv2d trains without them.
      layers_.push_back(dtengine::ConvLayer::create(
          *this, {.conv = "conv" + number, .norm = "bn" + number},
          {.in_channels = channels, .out_channels = width, .stride = i == 0 ? 1 : 2},
          dtengine::Activation::kRelu));
      maps_.push_back({.channels = width, .stride = 1 << i});
      channels = width;
    }
    head_ = register_module("fc", std::make_shared<dtengine::Linear>(channels, context.num_classes));
  }

  std::vector<dtengine::FeatureInfo> feature_info() const override { return maps_; }
  std::vector<std::string> classifier_modules() const override { return {"fc"}; }

  // All are [N, C, H, W].
  std::vector<at::Tensor> forward_intermediates(const at::Tensor& pixels, size_t count) override {
    std::vector<at::Tensor> maps;
    maps.reserve(count);
    for (size_t i = 0; i < count; ++i) maps.push_back(layers_[i]->forward(i == 0 ? pixels : maps.back()));
    return maps;
  }

  // From the last map to [N, classes].
  at::Tensor forward_head(const at::Tensor& features, bool pre_logits) override {
    const at::Tensor pooled = features.mean({2, 3});
    return pre_logits ? pooled : head_->forward(pooled);
  }

 private:
  std::vector<std::shared_ptr<dtengine::ConvLayer>> layers_;
  std::vector<dtengine::FeatureInfo> maps_;
  std::shared_ptr<dtengine::Linear> head_;
};

}  // namespace

DTENGINE_PLUGIN(registry) {
  registry.add<SmallNet>("my_model", "Three convolutions and a head");
}
