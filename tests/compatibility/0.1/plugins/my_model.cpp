// A classifier only gives logits. For other losses, or for a detector, derive from dtengine::Model.
#include <torch/nn/modules/linear.h>

#include "dtengine/classifier.h"
#include "dtengine/layers/conv_layer.h"
#include "dtengine/plugin.h"

namespace {

class SmallNet : public dtengine::Classifier {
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
  SmallNet(const Options& options, const Context& context) : Classifier(options) {
    int64_t channels = context.in_channels;
    for (int i = 0; i < 3; ++i) {
      const std::string number = std::to_string(i + 1);
      const int64_t width = int64_t{options.width} << i;
      // A ConvLayer gets the tuned kernels, blocks and SyncBN. A torch::nn::Conv2d trains without them.
      layers_.push_back(dtengine::ConvLayer::create(
          *this, {.conv = "conv" + number, .norm = "bn" + number},
          {.in_channels = channels, .out_channels = width, .stride = i == 0 ? 1 : 2},
          dtengine::Activation::kRelu));
      channels = width;
    }
    head_ = register_module("fc", torch::nn::Linear(channels, context.num_classes));
  }

  // [N, C, H, W] to [N, classes].
  at::Tensor logits(const at::Tensor& pixels) override {
    at::Tensor features = pixels;
    for (const auto& layer : layers_) features = layer->forward(features);
    return head_(features.mean({2, 3}));
  }

 private:
  std::vector<std::shared_ptr<dtengine::ConvLayer>> layers_;
  torch::nn::Linear head_ = nullptr;
};

}  // namespace

DTENGINE_PLUGIN(registry) {
  registry.add<SmallNet>("my_model", "Three convolutions and a head");
}
