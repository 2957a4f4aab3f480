// ShuffleNetV1 (Zhang et al., 2018), with ZCls's names, and V2 (Ma et al., 2018), with torchvision's
// structure and names.
#include "dtengine/layers/channels.h"
#include "dtengine/plugin.h"
#include "zoo/staged_classifier.h"

namespace zoo {
namespace {

class GroupedUnit : public torch::nn::Module {
 public:
  /// `ending` is for a unit with a stride, which joins its input instead of adding it.
  GroupedUnit(int64_t inputs, int64_t outputs, int64_t stride, std::pair<int64_t, int64_t> groups,
              Activation ending, const dtengine::NormOptions& norm)
      : groups_(groups.second), reduces_(stride > 1) {
    const int64_t inner = outputs / 4;
    const auto layer = [&](int number, const ConvShape& shape, Activation activation) {
      return ConvLayer::create(*this, {concat("conv", number), concat("norm", number)}, shape, activation,
                               norm);
    };
    first_ = {layer(1, {.in_channels = inputs, .out_channels = inner, .kernel = 1, .groups = groups.first},
                    Activation::kRelu),
              layer(2, {.in_channels = inner, .out_channels = inner, .stride = stride, .groups = inner},
                    Activation::kNone)};
    last_ = layer(3,
                  {.in_channels = inner,
                   .out_channels = reduces_ ? outputs - inputs : outputs,
                   .kernel = 1,
                   .groups = groups_},
                  reduces_ ? ending : Activation::kRelu);
  }

  at::Tensor forward(const at::Tensor& input) {
    const at::Tensor inner = ConvLayer::chain(first_, input);
    const at::Tensor shuffled = dtengine::shuffle_channels(inner, inner.size(1) / groups_).front();
    if (!reduces_) return last_->forward(shuffled, input);
    return dtengine::join_channels({dtengine::average_pool(input, 3, 2, 1), last_->forward(shuffled)});
  }

 private:
  int64_t groups_;
  bool reduces_;
  ConvLayers first_;
  std::shared_ptr<ConvLayer> last_;
};

class ShuffleNetV1 : public StagedClassifier {
 public:
  struct Options : CommonOptions {
    int groups = 3;
    double width = 1;
    bool relu_before_concat = true;

    void declare(dtengine::Schema& schema) {
      schema.add("groups", groups, "number of groups of the 1x1 convolutions").one_of({3, 8});
      schema.add("width", width, "multiplier of the model's width").one_of({0.5, 1.0, 1.5, 2.0});
      schema.add("relu_before_concat", relu_before_concat,
                 "whether strided units apply a ReLU before concatenating; ZCls does not");
      CommonOptions::declare(schema);
    }
  };

  ShuffleNetV1(const Options& options, const Context& context) : StagedClassifier(options, context) {
    const bool has_three = options.groups == 3;
    const int64_t stem = options.width == 2 ? 48 : options.width >= 1 ? 24 : has_three ? 12 : 16;
    add_layer(numbered("stem", 0), {.out_channels = stem, .stride = 2}, Activation::kRelu,
              {numbered("backbone.stem", 0)});
    add_max_pool();
    for (int stage = 0; stage < 3; ++stage) {
      const auto width = static_cast<int64_t>((has_three ? 240 : 384) * options.width) << stage;
      for (int i = 0; i < (stage == 1 ? 8 : 4); ++i) {
        const int64_t stride = i == 0 ? 2 : 1;
        const std::string path = concat("stage", stage + 1, '.', i);
        // The stem has too few channels for groups.
        const std::pair groups(stage + i == 0 ? 1 : options.groups, options.groups);
        add_unit(path,
                 std::make_shared<GroupedUnit>(
                     channels(), width, stride, groups,
                     options.relu_before_concat ? Activation::kRelu : Activation::kNone, norm()),
                 width, stride, {"backbone." + path});
      }
    }
    add_head("fc", channels(), /*narrow_start=*/true);
  }

  void remove_stride(size_t /*map*/) override {}
};

class ShuffleUnit : public Unit {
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
    alias("down_sample", "branch1");
    int number = 0;
    for (const int index : {0, 3, 5}) {
      ++number;
      alias_layer({concat("conv", number), concat("norm", number)}, numbered("branch2", index));
    }
  }

  /// A unit with a stride takes its input whole, and the others take its two halves.
  std::vector<at::Tensor> forward(const std::vector<at::Tensor>& input, int64_t output_pieces) {
    const std::array halves = {ConvLayer::chain(left_, input.front()),
                               ConvLayer::chain(right_, input.back())};
    return dtengine::shuffle_channels(halves, /*groups=*/2, output_pieces);
  }

 private:
  ConvLayers left_;
  ConvLayers right_;
};

class ShuffleNetV2 : public StagedClassifier {
 public:
  struct Options : CommonOptions {
    double width = 1;
    int stem_width = 24;

    void declare(dtengine::Schema& schema) {
      schema.add("width", width, "multiplier of the model's width").one_of({0.5, 1.0, 1.5, 2.0});
      schema.add("stem_width", stem_width, "channels of the stem").at_least(1).at_most(4096);
      CommonOptions::declare(schema);
    }
  };

  ShuffleNetV2(const Options& options, const Context& context) : StagedClassifier(options, context) {
    static const std::map<double, int64_t> kFirstWidths = {{0.5, 48}, {1, 116}, {1.5, 176}, {2, 244}};
    add_layer({"conv1.0", "conv1.1"}, {.out_channels = options.stem_width, .stride = 2}, Activation::kRelu,
              {numbered("backbone.first_stem", 0)});
    add_max_pool();
    for (int stage = 0; stage < 3; ++stage) add_stage(stage, kFirstWidths.at(options.width) << stage);
    add_layer({"conv5.0", "conv5.1"}, {.out_channels = options.width < 2 ? 1024 : 2048, .kernel = 1},
              Activation::kRelu, {numbered("backbone.last_stem", 0)});
    add_head("fc", channels(), /*narrow_start=*/false);
  }

 private:
  using Units = std::vector<std::shared_ptr<ShuffleUnit>>;

  static at::Tensor run_stage(const Units& units, const at::Tensor& input) {
    std::vector<at::Tensor> pieces = {input};
    for (const auto& unit : units) pieces = unit->forward(pieces, unit == units.back() ? 1 : 2);
    return pieces.front();
  }

  /// The halves stay apart from one unit to the next, so the step of the last unit runs them all.
  void add_stage(int stage, int64_t width) {
    Units units;
    for (int i = 0, count = stage == 1 ? 8 : 4; i < count; ++i) {
      const int64_t stride = i == 0 ? 2 : 1;
      const std::string path = concat("stage", stage + 2, '.', i);
      units.push_back(dtengine::add_module(*this, path,
                                           std::make_shared<ShuffleUnit>(channels(), width, stride, norm())));
      alias(concat("backbone.stage", stage + 1, '.', i), path);
      add_step(i + 1 < count ? Step(std::identity()) : std::bind_front(&run_stage, units), width, stride,
               {path});
    }
  }
};

}  // namespace
}  // namespace zoo

DTENGINE_PLUGIN(registry) {
  registry.add<zoo::ShuffleNetV1>("shufflenet_v1", "ShuffleNetV1, with 3 or 8 groups");
  registry.add<zoo::ShuffleNetV2>("shufflenet_v2", "ShuffleNetV2, as in torchvision");
}
