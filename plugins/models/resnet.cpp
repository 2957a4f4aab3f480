// ResNet (He et al., 2016), with torchvision's structure, initialisation and parameter names.
#include <torch/nn/modules/linear.h>

#include <map>
#include <vector>

#include "dtengine/classifier.h"
#include "dtengine/layers/conv_layer.h"
#include "dtengine/plugin.h"

namespace {

using dtengine::Activation;
using dtengine::ConvLayer;
using dtengine::ConvShape;

struct Layout {
  std::vector<int> blocks_per_stage;
  bool bottleneck = false;

  /// The CIFAR forms have three narrow stages, and a stem that keeps the resolution.
  bool for_small_images() const { return blocks_per_stage.size() == 3; }
};

Layout layout_of(int depth) {
  static const std::map<int, Layout> kLayouts = {{20, {{3, 3, 3}}},
                                                 {32, {{5, 5, 5}}},
                                                 {56, {{9, 9, 9}}},
                                                 {18, {{2, 2, 2, 2}}},
                                                 {34, {{3, 4, 6, 3}}},
                                                 {50, {{3, 4, 6, 3}, true}},
                                                 {101, {{3, 4, 23, 3}, true}},
                                                 {152, {{3, 8, 36, 3}, true}}};
  return kLayouts.at(depth);
}

class ResidualBlock : public torch::nn::Module {
 public:
  ResidualBlock(int64_t in_channels, int64_t width, int64_t stride, bool bottleneck)
      : out_channels_(bottleneck ? 4 * width : width) {
    if (bottleneck) add_layer({.in_channels = in_channels, .out_channels = width, .kernel = 1});
    add_layer({.in_channels = bottleneck ? width : in_channels, .out_channels = width, .stride = stride});
    add_layer({.in_channels = width, .out_channels = out_channels_, .kernel = bottleneck ? 1 : 3});
    if (stride != 1 || in_channels != out_channels_) {
      shortcut_ = ConvLayer::create(
          *this, {.conv = "downsample.0", .norm = "downsample.1"},
          {.in_channels = in_channels, .out_channels = out_channels_, .kernel = 1, .stride = stride});
    }
  }

  int64_t out_channels() const { return out_channels_; }

  at::Tensor forward(const at::Tensor& input) {
    at::Tensor x = input;
    for (size_t i = 0; i + 1 < layers_.size(); ++i) x = layers_[i]->forward(x);
    return layers_.back()->forward(x, shortcut_ ? shortcut_->forward(input) : input);
  }

 private:
  void add_layer(const ConvShape& shape) {
    const std::string number = std::to_string(layers_.size() + 1);
    layers_.push_back(
        ConvLayer::create(*this, {.conv = "conv" + number, .norm = "bn" + number}, shape, Activation::kRelu));
  }

  int64_t out_channels_;
  std::vector<std::shared_ptr<ConvLayer>> layers_;
  std::shared_ptr<ConvLayer> shortcut_;
};

class ResNet : public dtengine::Classifier {
 public:
  struct Options : dtengine::ClassifierOptions {
    int depth = 18;
    double dropout = 0;

    void declare(dtengine::Schema& schema) {
      schema.add("depth", depth, "layers; 20, 32 and 56 are the forms for images of about 32 pixels")
          .one_of({18, 34, 50, 101, 152, 20, 32, 56});
      schema.add("dropout", dropout, "share of features dropped before the last layer").at_least(0).below(1);
      ClassifierOptions::declare(schema);
    }
  };

  ResNet(const Options& options, const dtengine::ModelContext& context)
      : Classifier(options), dropout_(options.dropout) {
    const Layout layout = layout_of(options.depth);
    pools_stem_ = !layout.for_small_images();
    const int64_t stem_width = pools_stem_ ? 64 : 16;
    stem_ = ConvLayer::create(*this, {.conv = "conv1", .norm = "bn1"},
                              {.in_channels = context.in_channels,
                               .out_channels = stem_width,
                               .kernel = pools_stem_ ? 7 : 3,
                               .stride = pools_stem_ ? 2 : 1},
                              Activation::kRelu);

    dtengine::FeatureLevel level{.channels = stem_width, .stride = pools_stem_ ? 4 : 1};
    int64_t width = stem_width;
    for (const int blocks : layout.blocks_per_stage) {
      const auto owner =
          register_module(dtengine::concat("layer", stages_.size() + 1), std::make_shared<Module>());
      const int64_t first_stride = stages_.empty() ? 1 : 2;
      auto& stage = stages_.emplace_back();
      for (int i = 0; i < blocks; ++i) {
        auto block = std::make_shared<ResidualBlock>(level.channels, width, i == 0 ? first_stride : 1,
                                                     layout.bottleneck);
        level.channels = block->out_channels();
        stage.push_back(owner->register_module(std::to_string(i), std::move(block)));
      }
      level.stride *= first_stride;
      levels_.push_back(level);
      width *= 2;
    }
    head_ = register_module("fc", torch::nn::Linear(level.channels, context.num_classes));
  }

  std::vector<dtengine::FeatureLevel> feature_levels() const override { return levels_; }

  std::vector<at::Tensor> features(const at::Tensor& pixels) override {
    at::Tensor x = stem_->forward(pixels);
    if (pools_stem_) x = at::max_pool2d(x, /*kernel_size=*/3, /*stride=*/2, /*padding=*/1);
    std::vector<at::Tensor> maps;
    for (const auto& stage : stages_) {
      for (const auto& block : stage) x = block->forward(x);
      maps.push_back(x);
    }
    return maps;
  }

  at::Tensor logits(const at::Tensor& pixels) override {
    const at::Tensor pooled = at::adaptive_avg_pool2d(features(pixels).back(), {1, 1}).flatten(1);
    return head_->forward(at::dropout(pooled, dropout_, is_training()));
  }

 private:
  double dropout_;
  bool pools_stem_ = false;
  std::shared_ptr<ConvLayer> stem_;
  std::vector<std::vector<std::shared_ptr<ResidualBlock>>> stages_;
  std::vector<dtengine::FeatureLevel> levels_;
  torch::nn::Linear head_{nullptr};
};

}  // namespace

DTENGINE_PLUGIN(registry) {
  registry.add<ResNet>("resnet", "ResNet-18 to -152 as in torchvision, and ResNet-20, -32 and -56");
}
