// ResNet (He et al., 2016), with torchvision's structure, initialisation and parameter names. ResNet-D and
// squeeze-excitation, which torchvision lacks, have timm's.
#include "dtengine/plugin.h"
#include "squeeze_excitation.h"
#include "staged_classifier.h"

namespace zoo {
namespace {

struct ResNetOptions : CommonOptions {
  int depth = 18;
  int groups = 1;
  int width_per_group = 64;
  std::optional<int> base_width;
  bool resnet_d = false;
  bool squeeze_excitation = false;

  bool has_bottlenecks() const { return depth >= 50 && depth != 56; }
  /// The CIFAR forms have three narrow stages, and a stem that keeps the resolution.
  bool for_small_images() const { return depth == 20 || depth == 32 || depth == 56; }

  std::vector<int> blocks_per_stage() const {
    if (for_small_images()) return std::vector(3, (depth - 2) / 6);
    if (depth == 18) return {2, 2, 2, 2};
    return {3, depth == 152 ? 8 : 4, depth == 152 ? 36 : depth == 101 ? 23 : 6, 3};
  }

  void declare(dtengine::Schema& schema) {
    schema.add("depth", depth, "layers; 20, 32 and 56 are the forms for images of about 32 pixels")
        .one_of({18, 34, 50, 101, 152, 20, 32, 56});
    schema.add("groups", groups, "of each 3x3 convolution; 32 for ResNeXt 32x4d")
        .at_least(1)
        .at_most(1024)
        .must([this] { return groups == 1 || has_bottlenecks(); }, "needs depth 50, 101 or 152");
    schema
        .add("width_per_group", width_per_group,
             "in the first stage; 4 for ResNeXt 32x4d, 128 for a wide ResNet")
        .at_least(1)
        .at_most(4096)
        .must([this] { return width_per_group == 64 || has_bottlenecks(); }, "needs depth 50, 101 or 152");
    schema.add("base_width", base_width, "channels of the stem; by default 64, or 16 for small images")
        .at_least(8)
        .at_most(4096);
    schema.add("resnet_d", resnet_d, "a stem of three 3x3 convolutions, and shortcuts that average");
    schema.add("squeeze_excitation", squeeze_excitation, "in every block, with a reduction of 16");
    CommonOptions::declare(schema);
  }
};

class ResidualBlock : public torch::nn::Module {
 public:
  ResidualBlock(const ResNetOptions& options, int64_t in_channels, int64_t width, int64_t stride)
      : out_channels_(options.has_bottlenecks() ? 4 * width : width), shortcut_averages_(options.resnet_d) {
    const auto add_layer = [&](const ConvShape& shape, Activation activation = Activation::kRelu) {
      const size_t number = layers_.size() + 1;
      layers_.push_back(ConvLayer::create(*this,
                                          {.conv = concat("conv", number), .norm = concat("bn", number)},
                                          shape, activation, options.norm));
    };
    const Activation ending = options.squeeze_excitation ? Activation::kNone : Activation::kRelu;
    if (options.has_bottlenecks()) {
      const int64_t inner = std::max<int64_t>(width * options.width_per_group / 64, 1) * options.groups;
      add_layer({.in_channels = in_channels, .out_channels = inner, .kernel = 1});
      add_layer({.in_channels = inner, .out_channels = inner, .stride = stride, .groups = options.groups});
      add_layer({.in_channels = inner, .out_channels = out_channels_, .kernel = 1}, ending);
    } else {
      add_layer({.in_channels = in_channels, .out_channels = width, .stride = stride});
      add_layer({.in_channels = width, .out_channels = width}, ending);
    }
    if (options.squeeze_excitation) {
      const int64_t squeezed = std::max<int64_t>(((out_channels_ / 16) + 4) / 8 * 8, 8);
      gate_ = register_module("se", std::make_shared<SqueezeExcitation>(SqueezeExcitation::Settings{
                                        .channels = out_channels_, .squeezed = squeezed}));
    }
    if (stride != 1 || in_channels != out_channels_) {
      const int first = shortcut_averages_ ? 1 : 0;
      shortcut_ = ConvLayer::create(
          *this, {.conv = concat("downsample.", first), .norm = concat("downsample.", first + 1)},
          {.in_channels = in_channels,
           .out_channels = out_channels_,
           .kernel = 1,
           .stride = shortcut_averages_ ? 1 : stride},
          Activation::kNone, options.norm);
    }
  }

  int64_t out_channels() const { return out_channels_; }

  at::Tensor forward(const at::Tensor& input) {
    at::Tensor residual = input;
    // A detector may have taken the stride out of the convolutions.
    if (shortcut_averages_ &&
        std::ranges::any_of(layers_, [](const auto& layer) { return layer->shape().stride->at(0) > 1; }))
      residual = at::avg_pool2d(input, 2, 2, /*padding=*/0, /*ceil_mode=*/true, /*count_include_pad=*/false);
    if (shortcut_) residual = shortcut_->forward(residual);
    return gate_ ? at::relu(gate_->forward(ConvLayer::chain(layers_, input)) + residual)
                 : ConvLayer::chain(layers_, input, residual);
  }

 private:
  int64_t out_channels_;
  bool shortcut_averages_;
  std::vector<std::shared_ptr<ConvLayer>> layers_;
  std::shared_ptr<SqueezeExcitation> gate_;
  std::shared_ptr<ConvLayer> shortcut_;
};

class ResNet : public StagedClassifier {
 public:
  using Options = ResNetOptions;

  ResNet(const Options& options, const Context& context) : StagedClassifier(options, context) {
    int64_t width = options.base_width.value_or(options.for_small_images() ? 16 : 64);
    add_stem(options, width);
    int stage = 0;
    for (const int blocks : options.blocks_per_stage()) {
      ++stage;
      for (int i = 0; i < blocks; ++i) {
        const int64_t stride = i == 0 && stage > 1 ? 2 : 1;
        const auto block = std::make_shared<ResidualBlock>(options, channels(), width, stride);
        add_unit(concat("layer", stage, '.', i), block, block->out_channels(), stride);
      }
      width *= 2;
    }
    set_head(new_linear("fc", channels(), context.num_classes, /*narrow_start=*/false));
    set_architectures(R"(((tv|ssl|swsl|ig|gluon)_)?(wide_|se)?resnex?t(\d+d?(_\d+x\d+d|_2|_gn|_v1[bd])?)?)");
  }

  dtengine::NamedTensors adapt(dtengine::NamedTensors weights) const override {
    // transformers counts stages and layers from 0. A Sequential of torchvision's children has numbers alone.
    std::vector<std::pair<std::string, std::string>> spellings = {{"embedder.embedder.convolution", "conv1"},
                                                                  {"embedder.embedder.normalization", "bn1"},
                                                                  {"shortcut.convolution", "downsample.0"},
                                                                  {"shortcut.normalization", "downsample.1"},
                                                                  {"stem.0.conv", "conv1.0"},
                                                                  {"stem.0.bn", "conv1.1"},
                                                                  {"stem.1.conv", "conv1.3"},
                                                                  {"stem.1.bn", "conv1.4"},
                                                                  {"stem.2.conv", "conv1.6"},
                                                                  {"stem.2.bn", "bn1"}};
    for (int i = 0; i < 4; ++i) {
      spellings.insert(spellings.end(), {{concat("encoder.stages.", i, ".layers"), concat("layer", i + 1)},
                                         {concat("layer.", i, ".convolution"), concat("conv", i + 1)},
                                         {concat("layer.", i, ".normalization"), concat("bn", i + 1)}});
    }
    const bool is_numbered = weights.contains("4.0.conv1.weight");
    const std::map<std::string, std::string> children = {{"0.", "conv1."},  {"1.", "bn1."},
                                                         {"4.", "layer1."}, {"5.", "layer2."},
                                                         {"6.", "layer3."}, {"7.", "layer4."}};
    dtengine::NamedTensors renamed;
    for (auto& [given, tensor] : weights) {
      std::string name = given;
      if (is_numbered && children.contains(name.substr(0, 2)))
        name.replace(0, 2, children.at(name.substr(0, 2)));
      for (const auto& [foreign, own] : spellings) {
        if (const size_t at = name.find(foreign + '.'); at != std::string::npos)
          name.replace(at, foreign.size(), own);
      }
      renamed[name] = std::move(tensor);
    }
    return renamed;
  }

 private:
  void add_stem(const Options& options, int64_t width) {
    const bool reduces = !options.for_small_images();
    const int64_t stride = reduces ? 2 : 1;
    if (options.resnet_d) {
      add_layer({"conv1.0", "conv1.1"}, {.out_channels = width / 2, .stride = stride}, Activation::kRelu);
      add_layer({"conv1.3", "conv1.4"}, {.out_channels = width / 2}, Activation::kRelu);
      add_layer({"conv1.6", "bn1"}, {.out_channels = width}, Activation::kRelu);
    } else {
      add_layer({"conv1", "bn1"}, {.out_channels = width, .kernel = reduces ? 7 : 3, .stride = stride},
                Activation::kRelu);
    }
    if (reduces) add_max_pool();
  }
};

}  // namespace
}  // namespace zoo

DTENGINE_PLUGIN(registry) {
  registry.add<zoo::ResNet>("resnet",
                            "ResNet-18 to -152 and -20 to -56; ResNeXt, wide, ResNet-D and SE forms");
}
