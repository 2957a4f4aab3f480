// ShuffleNetV2 (Ma et al., 2018), with torchvision's structure and names.
#include "dtengine/plugin.h"
#include "staged_classifier.h"

namespace zoo {
namespace {

class ShuffleUnit : public torch::nn::Module {
 public:
  ShuffleUnit(int64_t in_channels, int64_t out_channels, int64_t stride, const dtengine::NormOptions& norm) {
    const int64_t half = out_channels / 2;
    const auto layer = [&](const char* branch, int index, const ConvShape& shape, Activation activation) {
      return ConvLayer::create(*this, {concat(branch, '.', index), concat(branch, '.', index + 1)}, shape,
                               activation, norm);
    };
    const auto pointwise = [&](const char* branch, int index, int64_t inputs) {
      return layer(branch, index, {.in_channels = inputs, .out_channels = half, .kernel = 1},
                   Activation::kRelu);
    };
    const auto depthwise = [&](const char* branch, int index, int64_t width) {
      return layer(branch, index,
                   {.in_channels = width, .out_channels = width, .stride = stride, .groups = width},
                   Activation::kNone);
    };
    if (stride > 1) left_ = {depthwise("branch1", 0, in_channels), pointwise("branch1", 2, in_channels)};
    right_ = {pointwise("branch2", 0, stride > 1 ? in_channels : half), depthwise("branch2", 3, half),
              pointwise("branch2", 5, half)};
  }

  at::Tensor forward(const at::Tensor& input) {
    std::vector<at::Tensor> halves = left_.empty() ? input.chunk(2, 1) : std::vector{input, input};
    for (const auto& layer : left_) halves[0] = layer->forward(halves[0]);
    for (const auto& layer : right_) halves[1] = layer->forward(halves[1]);
    // Joining and shuffling two groups is interleaving them.
    for (at::Tensor& half : halves) half = half.permute({0, 2, 3, 1});
    return at::stack(halves, -1).flatten(3).permute({0, 3, 1, 2});
  }

 private:
  std::vector<std::shared_ptr<ConvLayer>> left_;
  std::vector<std::shared_ptr<ConvLayer>> right_;
};

class ShuffleNetV2 : public StagedClassifier {
 public:
  struct Options : CommonOptions {
    double width = 1;

    void declare(dtengine::Schema& schema) {
      schema.add("width", width, "the size").one_of({0.5, 1.0, 1.5, 2.0});
      CommonOptions::declare(schema);
    }
  };

  ShuffleNetV2(const Options& options, const Context& context) : StagedClassifier(options, context) {
    static const std::map<double, int64_t> kFirstWidths = {{0.5, 48}, {1, 116}, {1.5, 176}, {2, 244}};
    add_layer({"conv1.0", "conv1.1"}, {.out_channels = 24, .stride = 2}, Activation::kRelu);
    add_max_pool();
    for (int stage = 0; stage < 3; ++stage) {
      const int64_t width = kFirstWidths.at(options.width) << stage;
      for (int i = 0; i < (stage == 1 ? 8 : 4); ++i) {
        const int64_t stride = i == 0 ? 2 : 1;
        add_unit(concat("stage", stage + 2, '.', i),
                 std::make_shared<ShuffleUnit>(channels(), width, stride, norm()), width, stride);
      }
    }
    add_layer({"conv5.0", "conv5.1"}, {.out_channels = options.width < 2 ? 1024 : 2048, .kernel = 1},
              Activation::kRelu);
    set_head(new_linear("fc", channels(), context.num_classes, /*narrow_start=*/false));
  }
};

}  // namespace
}  // namespace zoo

DTENGINE_PLUGIN(registry) {
  registry.add<zoo::ShuffleNetV2>("shufflenet_v2", "ShuffleNetV2, as in torchvision");
}
