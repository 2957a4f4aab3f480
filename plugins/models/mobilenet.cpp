// MobileNetV2 (Sandler et al., 2018) and V3 (Howard et al., 2019), with torchvision's structure and names.
#include "dtengine/plugin.h"
#include "squeeze_excitation.h"
#include "staged_classifier.h"

namespace zoo {
namespace {

using dtengine::LayerNames;

/// To the nearest multiple of 8, but never down by more than a tenth.
int64_t rounded_width(double width) {
  const int64_t nearest = std::max<int64_t>(static_cast<int64_t>(width + 4) / 8 * 8, 8);
  return static_cast<double>(nearest) < 0.9 * width ? nearest + 8 : nearest;
}

struct UnitShape {
  int64_t kernel = 3;
  int64_t expanded = 0;
  int64_t out_channels = 0;
  int64_t stride = 1;
  Activation activation = Activation::kRelu6;
  bool has_gate = false;
};

class InvertedResidual : public torch::nn::Module {
 public:
  /// The two versions name their parts differently, in torchvision and again in timm.
  InvertedResidual(int64_t in_channels, const UnitShape& shape, const dtengine::NormOptions& norm,
                   int version)
      : has_shortcut_(shape.stride == 1 && in_channels == shape.out_channels) {
    const bool expands = shape.expanded != in_channels;
    int parts = 0;
    int norms = 0;
    const auto next_name = [&] { return concat(version == 2 ? "conv." : "block.", parts++); };
    const auto layer = [&](const char* timm_name, const ConvShape& conv, Activation activation) {
      const std::string part = next_name();
      const bool is_flat = version == 2 && activation == Activation::kNone;
      const LayerNames names = is_flat ? LayerNames{part, next_name()} : LayerNames{part + ".0", part + ".1"};
      timm_names_[timm_name] = names.conv;
      timm_names_[concat("bn", ++norms)] = names.norm;
      layers_.push_back(ConvLayer::create(*this, names, conv, activation, norm));
    };

    if (expands) {
      layer("conv_pw", {.in_channels = in_channels, .out_channels = shape.expanded, .kernel = 1},
            shape.activation);
    }
    layer("conv_dw",
          {.in_channels = shape.expanded,
           .out_channels = shape.expanded,
           .kernel = shape.kernel,
           .stride = shape.stride,
           .groups = shape.expanded},
          shape.activation);
    if (shape.has_gate) {
      const std::string part = next_name();
      const int64_t quarter = shape.expanded / 4;
      gate_ = dtengine::add_module(
          *this, part,
          std::make_shared<SqueezeExcitation>(SqueezeExcitation::Settings{
              .channels = shape.expanded, .squeezed = rounded_width(quarter), .hard_gate = true}));
      timm_names_["se.conv_reduce"] = part + ".fc1";
      timm_names_["se.conv_expand"] = part + ".fc2";
    }
    layer(expands ? "conv_pwl" : "conv_pw",
          {.in_channels = shape.expanded, .out_channels = shape.out_channels, .kernel = 1},
          Activation::kNone);
  }

  const std::map<std::string, std::string>& timm_names() const { return timm_names_; }

  at::Tensor forward(const at::Tensor& input) {
    const at::Tensor residual = has_shortcut_ ? input : at::Tensor();
    if (!gate_) return ConvLayer::chain(layers_, input, residual);
    return layers_.back()->forward(
        gate_->forward(ConvLayer::chain(std::span(layers_).first(layers_.size() - 1), input)), residual);
  }

 private:
  bool has_shortcut_;
  std::vector<std::shared_ptr<ConvLayer>> layers_;
  std::shared_ptr<SqueezeExcitation> gate_;
  std::map<std::string, std::string> timm_names_;
};

struct MobileNetOptions : CommonOptions {
  double width = 1;

  MobileNetOptions() { dropout = 0.2; }

  void declare(dtengine::Schema& schema) {
    schema.add("width", width, "multiplies the channels").above(0).at_most(8);
    CommonOptions::declare(schema);
  }
};

class MobileNet : public StagedClassifier {
 protected:
  using StagedClassifier::StagedClassifier;

  void add_plain(const LayerNames& timm_names, const ConvShape& shape, Activation activation) {
    const std::string name = concat("features.", features_++);
    add_layer({name + ".0", name + ".1"}, shape, activation);
    alias(timm_names.conv, name + ".0");
    alias(timm_names.norm, name + ".1");
  }

  void add_inverted(const std::string& timm_name, const UnitShape& shape, int version) {
    const std::string name = concat("features.", features_++);
    const auto unit = std::make_shared<InvertedResidual>(channels(), shape, norm(), version);
    add_unit(name, unit, shape.out_channels, shape.stride);
    for (const auto& [foreign, own] : unit->timm_names())
      alias(concat(timm_name, '.', foreign), concat(name, '.', own));
  }

 private:
  int features_ = 0;
};

class MobileNetV2 : public MobileNet {
 public:
  using Options = MobileNetOptions;

  MobileNetV2(const Options& options, const Context& context) : MobileNet(options, context) {
    struct Stage {
      int width;
      int units;
      int stride;
    };
    constexpr std::array<Stage, 7> kStages = {
        {{16, 1, 1}, {24, 2, 2}, {32, 3, 2}, {64, 4, 2}, {96, 3, 1}, {160, 3, 2}, {320, 1, 1}}};

    add_plain({"conv_stem", "bn1"}, {.out_channels = rounded_width(32 * options.width), .stride = 2},
              Activation::kRelu6);
    for (size_t stage = 0; stage < kStages.size(); ++stage) {
      const auto [width, units, stride] = kStages.at(stage);
      for (int i = 0; i < units; ++i) {
        add_inverted(concat("blocks.", stage, '.', i),
                     {.expanded = channels() * (stage == 0 ? 1 : 6),
                      .out_channels = rounded_width(width * options.width),
                      .stride = i == 0 ? stride : 1},
                     2);
      }
    }
    add_plain({"conv_head", "bn2"},
              {.out_channels = rounded_width(1280 * std::max(options.width, 1.0)), .kernel = 1},
              Activation::kRelu6);
    set_head(new_linear("classifier.1", channels(), context.num_classes, /*narrow_start=*/true));
    alias("classifier", "classifier.1");
    set_architectures(R"(mobilenet_?v2(_\d+)?)");
  }
};

class MobileNetV3 : public MobileNet {
 public:
  struct Options : MobileNetOptions {
    std::string variant = "large";

    Options() { norm = {.eps = 1e-3}; }

    void declare(dtengine::Schema& schema) {
      schema.add("variant", variant, "the size").one_of({"large", "small"});
      MobileNetOptions::declare(schema);
    }
  };

  MobileNetV3(const Options& options, const Context& context) : MobileNet(options, context) {
    const bool is_large = options.variant == "large";
    const auto scaled = [&](int64_t width) {
      return rounded_width(static_cast<double>(width) * options.width);
    };
    add_plain({"conv_stem", "bn1"}, {.out_channels = scaled(16), .stride = 2}, Activation::kHardSwish);

    int stage = -1;  // timm starts one wherever the width changes.
    int within_stage = 0;
    int64_t last_width = 0;
    for (UnitShape shape : is_large ? large_units() : small_units()) {
      if (std::exchange(last_width, shape.out_channels) != shape.out_channels) {
        ++stage;
        within_stage = 0;
      }
      shape.expanded = scaled(shape.expanded);
      shape.out_channels = scaled(shape.out_channels);
      add_inverted(concat("blocks.", stage, '.', within_stage++), shape, 3);
    }
    const std::string last = concat("blocks.", stage + 1, ".0");
    add_plain({last + ".conv", last + ".bn1"}, {.out_channels = 6 * channels(), .kernel = 1},
              Activation::kHardSwish);

    const int64_t hidden = scaled(is_large ? 1280 : 1024);
    hidden_ = new_linear("classifier.0", channels(), hidden, /*narrow_start=*/true);
    set_head(new_linear("classifier.3", hidden, context.num_classes, /*narrow_start=*/true));
    alias("conv_head", "classifier.0");
    alias("classifier", "classifier.3");
    set_architectures(R"(mobilenet_?v3_(large|small)(_\d+|_100_miil\w*)?)");
  }

  dtengine::NamedTensors adapt(dtengine::NamedTensors weights) const override {
    if (weights.contains("conv_head.weight")) {
      weights["conv_head.weight"] = weights["conv_head.weight"].flatten(1);
      // timm's norms have an eps of 1e-5. Only the sum of variance and eps counts.
      for (auto& [name, tensor] : weights) {
        if (name.ends_with(".running_var")) tensor = tensor.to(at::kDouble) + (1e-5 - norm().eps);
      }
    }
    return MobileNet::adapt(std::move(weights));
  }

 private:
  static constexpr Activation kRe = Activation::kRelu;
  static constexpr Activation kHs = Activation::kHardSwish;

  // Tables 1 and 2 of the paper: kernel, expanded and output channels, stride, activation, gate.
  static std::vector<UnitShape> large_units() {
    return {{3, 16, 16, 1, kRe, false},  {3, 64, 24, 2, kRe, false},  {3, 72, 24, 1, kRe, false},
            {5, 72, 40, 2, kRe, true},   {5, 120, 40, 1, kRe, true},  {5, 120, 40, 1, kRe, true},
            {3, 240, 80, 2, kHs, false}, {3, 200, 80, 1, kHs, false}, {3, 184, 80, 1, kHs, false},
            {3, 184, 80, 1, kHs, false}, {3, 480, 112, 1, kHs, true}, {3, 672, 112, 1, kHs, true},
            {5, 672, 160, 2, kHs, true}, {5, 960, 160, 1, kHs, true}, {5, 960, 160, 1, kHs, true}};
  }
  static std::vector<UnitShape> small_units() {
    return {{3, 16, 16, 2, kRe, true},  {3, 72, 24, 2, kRe, false}, {3, 88, 24, 1, kRe, false},
            {5, 96, 40, 2, kHs, true},  {5, 240, 40, 1, kHs, true}, {5, 240, 40, 1, kHs, true},
            {5, 120, 48, 1, kHs, true}, {5, 144, 48, 1, kHs, true}, {5, 288, 96, 2, kHs, true},
            {5, 576, 96, 1, kHs, true}, {5, 576, 96, 1, kHs, true}};
  }

  at::Tensor before_head(const at::Tensor& pooled) override {
    return at::hardswish(hidden_->forward(pooled));
  }

  std::shared_ptr<torch::nn::LinearImpl> hidden_;
};

}  // namespace
}  // namespace zoo

DTENGINE_PLUGIN(registry) {
  registry.add<zoo::MobileNetV2>("mobilenet_v2", "MobileNetV2, as in torchvision");
  registry.add<zoo::MobileNetV3>("mobilenet_v3", "MobileNetV3, large or small, as in torchvision");
}
