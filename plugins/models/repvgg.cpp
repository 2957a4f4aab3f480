// RepVGG (Ding et al., 2021) in its plain form, with the names of its authors' deployed models.
#include "dtengine/plugin.h"
#include "zoo/squeeze_excitation.h"
#include "zoo/staged_classifier.h"

namespace zoo {
namespace {

struct Variant {
  std::array<int, 4> blocks;
  double width;
  double last_width;
  bool has_gates = false;
};

/// `name` may end in "g2" or "g4", which this ignores.
Variant variant_of(const std::string& name) {
  constexpr std::array kShallow = {2, 4, 14, 1};
  constexpr std::array kDeep = {4, 6, 16, 1};
  static const std::map<std::string, Variant> kVariants = {
      {"a0", {kShallow, 0.75, 2.5}}, {"a1", {kShallow, 1, 2.5}},
      {"a2", {kShallow, 1.5, 2.75}}, {"b0", {kDeep, 1, 2.5}},
      {"b1", {kDeep, 2, 4}},         {"b2", {kDeep, 2.5, 5}},
      {"b3", {kDeep, 3, 5}},         {"d2", {{8, 14, 24, 1}, 2.5, 5, true}}};
  return kVariants.at(name.substr(0, 2));
}

class PlainUnit : public Unit {
 public:
  PlainUnit(const ConvShape& shape, bool has_gate)
      : layer_(ConvLayer::create(*this, {.conv = "rbr_reparam"}, shape,
                                 has_gate ? Activation::kNone : Activation::kRelu)) {
    // The training forms' modules become those of the `repvgg` block.
    for (const auto& [theirs, ours] : {std::pair("rbr_dense", ".kxk"),
                                       {"conv_kxk", ".kxk"},
                                       {"rbr_1x1", ".1x1"},
                                       {"conv_1x1", ".1x1"},
                                       {"rbr_identity", ".identity.bn"},
                                       {"identity", ".identity.bn"},
                                       {"reparam_conv", ""},
                                       {"0", ""}})
      alias(theirs, concat("rbr_reparam", ours));
    if (!has_gate) return;
    for (const char* name : {"attn", "1"}) alias(name, "se");
    gate_ = register_module(
        "se", std::make_shared<SqueezeExcitation>(
                  shape.out_channels,
                  SqueezeExcitation::Settings{
                      .squeezed = shape.out_channels / 16, .first_name = "down", .second_name = "up"}));
  }

  at::Tensor forward(const at::Tensor& input) {
    return gate_ ? gate_->forward(layer_->forward(input), {.activation = Activation::kRelu})
                 : layer_->forward(input);
  }

 private:
  std::shared_ptr<ConvLayer> layer_;
  std::shared_ptr<SqueezeExcitation> gate_;
};

class RepVgg : public StagedClassifier {
 public:
  struct Options : CommonOptions {
    std::string variant = "a0";

    /// The plain form has no norms to choose.
    void declare(dtengine::Schema& schema) {
      schema
          .add("variant", variant,
               "size of the model; g2 and g4 have grouped convolutions, and d2se has squeeze-excitation")
          .one_of({"a0", "a1", "a2", "b0", "b1", "b1g2", "b1g4", "b2", "b2g2", "b2g4", "b3", "b3g2", "b3g4",
                   "d2se"});
      HeadOptions::declare(schema);
    }
  };

  static Architectures architectures(const WeightsOrigin& /*origin*/) {
    Architectures known;
    for (const char* variant : {"a0", "a1", "a2", "b0", "b1", "b1g4", "b2", "b2g4", "b3", "b3g4", "d2se"})
      known[concat("repvgg_", variant)] = {{"variant", variant}};
    return known;
  }

  RepVgg(const Options& options, const Context& context) : StagedClassifier(options, context) {
    const Variant variant = variant_of(options.variant);
    const int64_t groups = options.variant.ends_with("g2") ? 2 : options.variant.ends_with("g4") ? 4 : 1;
    const auto first_width = static_cast<int64_t>(64 * variant.width);
    add("stage0", "stem", {.out_channels = std::min<int64_t>(first_width, 64), .stride = 2},
        variant.has_gates);
    int layer = 0;
    for (int stage = 0; stage < 4; ++stage) {
      const auto width = stage < 3 ? first_width << stage : static_cast<int64_t>(512 * variant.last_width);
      for (int i = 0; i < variant.blocks.at(stage); ++i) {
        ++layer;
        add(concat("stage", stage + 1, '.', i), concat("stages.", stage, '.', i),
            {.out_channels = width, .stride = i == 0 ? 2 : 1, .groups = layer % 2 == 0 ? groups : 1},
            variant.has_gates);
      }
    }
    add_head("linear", channels(), /*narrow_start=*/true);
    set_architectures(R"(repvgg[-\w]*)");
  }

  dtengine::ModelTraits traits() const override {
    dtengine::ModelTraits traits = StagedClassifier::traits();
    traits.published_blocks = {"repvgg"};
    return traits;
  }

 private:
  void add(const std::string& name, const std::string& timm_name, ConvShape shape, bool has_gate) {
    shape.in_channels = channels();
    shape.bias = true;
    add_unit(name, std::make_shared<PlainUnit>(shape, has_gate), shape.out_channels, shape.stride->at(0),
             {timm_name, "backbone." + name});
  }
};

}  // namespace
}  // namespace zoo

DTENGINE_PLUGIN(registry) {
  registry.add<zoo::RepVgg>("repvgg", "RepVGG in its plain form; `blocks: [repvgg]` gives the training form");
}
