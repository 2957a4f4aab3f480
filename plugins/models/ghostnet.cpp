// GhostNet (Han et al., 2020), with timm's structure and names.
#include "dtengine/layers/channels.h"
#include "dtengine/plugin.h"
#include "zoo/squeeze_excitation.h"
#include "zoo/staged_classifier.h"

namespace zoo {
namespace {

ConvShape depthwise(int64_t width, int64_t kernel, int64_t stride) {
  return {.in_channels = width, .out_channels = width, .kernel = kernel, .stride = stride, .groups = width};
}

/// Half of its channels are made cheaply from the other half.
class GhostModule : public torch::nn::Module {
 public:
  GhostModule(int64_t inputs, int64_t outputs, Activation activation, const dtengine::NormOptions& norm)
      : primary_(ConvLayer::create(*this, numbered("primary_conv", 0),
                                   {.in_channels = inputs, .out_channels = outputs / 2, .kernel = 1},
                                   activation, norm)),
        cheap_(ConvLayer::create(*this, numbered("cheap_operation", 0), depthwise(outputs / 2, 3, 1),
                                 activation, norm)) {}

  /// Its output, or what the layers `after` it make of that.
  at::Tensor forward(const at::Tensor& input, const ConvLayers& after = {}) {
    if (after.empty()) return finish(primary_->forward(input));
    ConvLayers layers = {primary_, cheap_};
    layers.insert(layers.end(), after.begin(), after.end());
    return ConvLayer::joined_chain(layers, input, {.layer = 2, .earlier_layers = {1}});
  }

  const std::shared_ptr<ConvLayer>& primary() const { return primary_; }
  /// Its output, from that of `primary`.
  at::Tensor finish(const at::Tensor& half) { return dtengine::join_channels({half, cheap_->forward(half)}); }

 private:
  std::shared_ptr<ConvLayer> primary_;
  std::shared_ptr<ConvLayer> cheap_;
};

struct Row {
  int64_t stage;
  int64_t kernel;
  int64_t expanded;
  int64_t out_channels;
  int64_t stride;
  bool has_gate = false;
};

class GhostBottleneck : public torch::nn::Module {
 public:
  GhostBottleneck(int64_t inputs, const Row& row, const dtengine::NormOptions& norm)
      : first_(register_module(
            "ghost1", std::make_shared<GhostModule>(inputs, row.expanded, Activation::kRelu, norm))) {
    if (row.stride > 1)
      reduction_ =
          ConvLayer::create(*this, {"conv_dw", "bn_dw"}, depthwise(row.expanded, row.kernel, row.stride),
                            Activation::kNone, norm);
    if (row.has_gate) {
      const SqueezeExcitation::Settings settings{
          .squeezed = rounded_width(static_cast<double>(row.expanded) / 4, 4),
          .hard_gate = true,
          .first_name = "conv_reduce",
          .second_name = "conv_expand"};
      gate_ = register_module("se", std::make_shared<SqueezeExcitation>(row.expanded, settings));
    }
    second_ = register_module(
        "ghost2", std::make_shared<GhostModule>(row.expanded, row.out_channels, Activation::kNone, norm));
    if (row.stride == 1 && inputs == row.out_channels) return;
    shortcut_ = {ConvLayer::create(*this, numbered("shortcut", 0), depthwise(inputs, row.kernel, row.stride),
                                   Activation::kNone, norm),
                 ConvLayer::create(*this, numbered("shortcut", 2),
                                   {.in_channels = inputs, .out_channels = row.out_channels, .kernel = 1},
                                   Activation::kNone, norm)};
  }

  at::Tensor forward(const at::Tensor& input) {
    ConvLayers after;
    if (reduction_) after.push_back(reduction_);
    if (!gate_) after.push_back(second_->primary());
    at::Tensor x = first_->forward(input, after);
    x = gate_ ? second_->forward(gate_->forward(x)) : second_->finish(x);
    return shortcut_.empty() ? x + input : ConvLayer::chain(shortcut_, input, x);
  }

 private:
  std::shared_ptr<GhostModule> first_;
  std::shared_ptr<ConvLayer> reduction_;
  std::shared_ptr<SqueezeExcitation> gate_;
  std::shared_ptr<GhostModule> second_;
  ConvLayers shortcut_;
};

class GhostNet : public StagedClassifier {
 public:
  using Options = MobileOptions;

  static Architectures architectures(const WeightsOrigin& /*origin*/) {
    return {{"ghostnet_050", {{"width", "0.5"}}}, {"ghostnet_100", {}}, {"ghostnet_130", {{"width", "1.3"}}}};
  }

  GhostNet(const Options& options, const Context& context) : StagedClassifier(options, context) {
    static const std::vector<Row> kRows = {
        {0, 3, 16, 16, 1},         {1, 3, 48, 24, 2},         {2, 3, 72, 24, 1},
        {3, 5, 72, 40, 2, true},   {4, 5, 120, 40, 1, true},  {5, 3, 240, 80, 2},
        {6, 3, 200, 80, 1},        {6, 3, 184, 80, 1},        {6, 3, 184, 80, 1},
        {6, 3, 480, 112, 1, true}, {6, 3, 672, 112, 1, true}, {7, 5, 672, 160, 2, true},
        {8, 5, 960, 160, 1},       {8, 5, 960, 160, 1, true}, {8, 5, 960, 160, 1},
        {8, 5, 960, 160, 1, true}};
    const auto scaled = [&](int64_t width) {
      return rounded_width(static_cast<double>(width) * options.width, 4);
    };
    add_layer({"conv_stem", "bn1"}, {.out_channels = scaled(16), .stride = 2}, Activation::kRelu,
              {numbered("backbone.first_stem", 0)});
    std::map<int64_t, int> units;
    for (Row row : kRows) {
      row.expanded = scaled(row.expanded);
      row.out_channels = scaled(row.out_channels);
      const std::string path = concat("blocks.", row.stage, '.', units[row.stage]++);
      add_unit(path, std::make_shared<GhostBottleneck>(channels(), row, norm()), row.out_channels, row.stride,
               {"backbone." + path});
    }
    add_layer({"blocks.9.0.conv", "blocks.9.0.bn1"}, {.out_channels = scaled(960), .kernel = 1},
              Activation::kRelu, {numbered("backbone.last_stem", 0)});
    hidden_ = ConvLayer::create(
        *this, {"conv_head"}, {.in_channels = channels(), .out_channels = kHidden, .kernel = 1, .bias = true},
        Activation::kRelu);
    alias("head.conv1", "conv_head");
    add_head("classifier", kHidden, /*narrow_start=*/false);
    set_architectures(R"(ghostnet(_\d+)?)");
  }

 private:
  static constexpr int64_t kHidden = 1280;

  at::Tensor before_head(const at::Tensor& pooled) override { return hidden_->forward(pooled).flatten(1); }

  std::shared_ptr<ConvLayer> hidden_;
};

}  // namespace
}  // namespace zoo

DTENGINE_PLUGIN(registry) {
  registry.add<zoo::GhostNet>("ghostnet", "GhostNet, as in timm");
}
