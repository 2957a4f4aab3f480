// ResNet (He et al., 2016), with torchvision's structure, initialisation and parameter names. ResNet-D and
// squeeze-excitation, which torchvision lacks, have timm's.
#include "dtengine/plugin.h"
#include "zoo/residual_network.h"

namespace zoo {
namespace {

class ResNet : public ResidualNetwork {
 public:
  struct Options : ResidualOptions {
    bool pooled_stride = false;

    Options() { depth = 18; }

    void declare(dtengine::Schema& schema) {
      schema.add("depth", depth, "layers; 20, 32 and 56 are the forms for images of about 32 pixels")
          .one_of({18, 34, 50, 101, 152, 20, 32, 56});
      schema.add("resnet_d", resnet_d, "a stem of three 3x3 convolutions, and shortcuts that average");
      schema.add("squeeze_excitation", squeeze_excitation,
                 "timm's form, in every block, with a reduction of 16");
      schema
          .add("pooled_stride", pooled_stride,
               "average pooling after the 3x3 convolution, in place of its stride")
          .must([this] { return !pooled_stride || has_bottlenecks(); }, "needs depth 50, 101 or 152");
      ResidualOptions::declare(schema);
    }
  };

  static Architectures architectures(const WeightsOrigin& origin) {
    Architectures known;
    for (const std::string depth : {"18", "34", "50", "101", "152"}) {
      for (const std::string se : {"", "se"}) {
        const std::string is_gated = se.empty() ? "false" : "true";
        known[concat(se, "resnet", depth)] = {{"depth", depth}, {"squeeze_excitation", is_gated}};
        known[concat(se, "resnet", depth, 'd')] = {
            {"depth", depth}, {"squeeze_excitation", is_gated}, {"resnet_d", "true"}};
        for (const auto& [groups, width] : {std::pair("32", "4"), {"32", "8"}, {"32", "16"}, {"64", "4"}}) {
          if (depth == "50" || depth == "101")
            known[concat(se, "resnext", depth, '_', groups, 'x', width, 'd')] = {
                {"depth", depth},
                {"squeeze_excitation", is_gated},
                {"groups", groups},
                {"width_per_group", width}};
        }
      }
    }
    for (const char* depth : {"50", "101"})
      known[concat("wide_resnet", depth, "_2")] = {{"depth", depth}, {"width_per_group", "128"}};
    known["resnet50_gn"] = {{"depth", "50"}, {"norm", "group"}};
    const std::map<std::string, std::string> of_transformers = {{"basic[2,2,2,2]", "18"},
                                                                {"basic[3,4,6,3]", "34"},
                                                                {"bottleneck[3,4,6,3]", "50"},
                                                                {"bottleneck[3,4,23,3]", "101"},
                                                                {"bottleneck[3,8,36,3]", "152"}};
    if (const auto depth = of_transformers.find(origin.setting("layer_type") + origin.setting("depths"));
        depth != of_transformers.end())
      known["resnet"] = {{"depth", depth->second}};
    return known;
  }

  ResNet(const Options& options, const Context& context)
      : ResidualNetwork(options, context,
                        {.middle = options.pooled_stride ? pooling_middle(options) : nullptr}),
        has_pooled_stride_(options.pooled_stride) {
    set_architectures(R"(((tv|ssl|swsl|ig|gluon)_)?(wide_|se)?resnex?t(\d+d?(_\d+x\d+d|_2|_gn|_v1[bd])?)?)");
  }

  void remove_stride(size_t map) override {
    if (!has_pooled_stride_) ResidualNetwork::remove_stride(map);
  }

  NamedTensors adapt(NamedTensors weights) const override {
    // These numbers mean the stem only in a Sequential of torchvision's children.
    const bool is_numbered = weights.contains("4.0.conv1.weight");
    NamedTensors renamed;
    for (auto& [name, tensor] : weights) {
      const bool is_stem = is_numbered && (name.starts_with("0.") || name.starts_with("1."));
      renamed[is_stem ? (name[0] == '0' ? "conv1" : "bn1") + name.substr(1) : name] = std::move(tensor);
    }
    return ResidualNetwork::adapt(std::move(renamed));
  }

 private:
  static Middle pooling_middle(const Options& options) {
    return [&](Unit& block, int64_t width, int64_t stride) -> Step {
      const auto conv = ConvLayer::create(
          block, {.conv = "conv2"}, {.in_channels = width, .out_channels = width, .groups = options.groups});
      return [=, norm = block.register_module("bn2", options.norm.build(width))](const at::Tensor& x) {
        return norm->forward(average_down(conv->forward(x), stride), {.activation = Activation::kRelu});
      };
    };
  }

  bool has_pooled_stride_;
};

}  // namespace
}  // namespace zoo

DTENGINE_PLUGIN(registry) {
  registry.add<zoo::ResNet>("resnet",
                            "ResNet-18 to -152 and -20 to -56; ResNeXt, wide, ResNet-D and attention forms");
}
