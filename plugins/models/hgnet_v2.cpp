// HGNetV2, the backbone of RT-DETR and D-FINE, with timm's structure and names.
#include "dtengine/layers/affine.h"
#include "dtengine/plugin.h"
#include "zoo/staged_classifier.h"

namespace zoo {
namespace {

using Numbers = std::vector<int>;

/// All lists but the stem's have a number for each stage.
struct Sizes {
  Numbers stem_widths;
  Numbers mid_widths;
  Numbers widths;
  Numbers depths;
  Numbers layers;
};

struct SizeOption {
  Numbers Sizes::* list;
  const char* name;
  const char* transformers_name;
  const char* help;
};

constexpr std::array<SizeOption, 5> kSizeOptions = {
    {{&Sizes::stem_widths, "stem_widths", "stem_channels", "channels within the stem, and of its output"},
     {&Sizes::mid_widths, "mid_widths", "stage_mid_channels",
      "channels of the layers within each stage's blocks"},
     {&Sizes::widths, "widths", "stage_out_channels", "channels of each stage's output"},
     {&Sizes::depths, "depths", "stage_num_blocks", "number of blocks in each stage"},
     {&Sizes::layers, "layers", "stage_numb_of_layers", "number of layers in each stage's blocks"}}};

const std::map<std::string, Sizes>& variants() {
  static const std::map<std::string, Sizes> kVariants = {
      {"b0", {{16, 16}, {16, 32, 64, 128}, {64, 256, 512, 1024}, {1, 1, 2, 1}, {3, 3, 3, 3}}},
      {"b1", {{24, 32}, {32, 48, 96, 192}, {64, 256, 512, 1024}, {1, 1, 2, 1}, {3, 3, 3, 3}}},
      {"b2", {{24, 32}, {32, 64, 128, 256}, {96, 384, 768, 1536}, {1, 1, 3, 1}, {4, 4, 4, 4}}},
      {"b3", {{24, 32}, {32, 64, 128, 256}, {128, 512, 1024, 2048}, {1, 1, 3, 1}, {5, 5, 5, 5}}},
      {"b4", {{32, 48}, {48, 96, 192, 384}, {128, 512, 1024, 2048}, {1, 1, 3, 1}, {6, 6, 6, 6}}},
      {"b5", {{32, 64}, {64, 128, 256, 512}, {128, 512, 1024, 2048}, {1, 2, 5, 2}, {6, 6, 6, 6}}},
      {"b6", {{48, 96}, {96, 192, 384, 768}, {192, 512, 1024, 2048}, {2, 3, 6, 3}, {6, 6, 6, 6}}}};
  return kVariants;
}

/// The variant with the stated sizes; or transformers' default one, and those sizes.
Architectures::mapped_type of_transformers(const WeightsOrigin& origin) {
  const std::string usual = "b4";
  Architectures::mapped_type stated;
  for (const SizeOption& option : kSizeOptions) {
    std::string text = origin.setting(option.transformers_name);
    // Its stem's list starts with the image's channels.
    if (option.list == &Sizes::stem_widths && !text.empty()) text = '[' + text.substr(text.find(',') + 1);
    stated[option.name] = text.empty() ? list_text(variants().at(usual).*option.list) : text;
  }
  const auto found = std::ranges::find_if(variants(), [&](const auto& variant) {
    return std::ranges::all_of(kSizeOptions, [&](const SizeOption& option) {
      return stated.at(option.name) == list_text(variant.second.*option.list);
    });
  });
  if (found != variants().end()) stated.clear();
  stated.insert({{"variant", found != variants().end() ? found->first : usual},
                 {"affine", origin.setting("use_learnable_affine_block", "false")},
                 {"head_width", "0"}});
  return stated;
}

/// Adds the model's layers, each of which is a convolution, a norm, and perhaps a ReLU and an affine.
struct LayerMaker {
  dtengine::NormOptions norm;
  bool has_affine = false;

  std::shared_ptr<ConvLayer> linear(torch::nn::Module& owner, const std::string& path,
                                    const ConvShape& shape) const {
    return ConvLayer::create(new_unit(owner, path), {"conv", "bn"}, shape, Activation::kNone, norm);
  }

  std::shared_ptr<ConvLayer> activated(torch::nn::Module& owner, const std::string& path,
                                       const ConvShape& shape) const {
    Unit& unit = new_unit(owner, path);
    auto layer = ConvLayer::create(unit, {"conv", "bn"}, shape, Activation::kRelu, norm);
    if (has_affine)
      layer->end_with(unit.register_module("lab", std::make_shared<dtengine::LearnableAffine>()));
    return layer;
  }

 private:
  static Unit& new_unit(torch::nn::Module& owner, const std::string& path) {
    const auto unit = dtengine::add_module(owner, path, std::make_shared<Unit>());
    unit->alias_layer({"convolution", "normalization"}, {"conv", "bn"});
    return *unit;
  }
};

class HgStem : public Unit {
 public:
  HgStem(const LayerMaker& make, int64_t inputs, int64_t mid, int64_t outputs)
      : first_(make.activated(*this, "stem1", {.in_channels = inputs, .out_channels = mid, .stride = 2})),
        rest_{make.activated(*this, "stem2a",
                             {.in_channels = mid, .out_channels = mid / 2, .kernel = 2, .end_padding = 1}),
              make.activated(*this, "stem2b",
                             {.in_channels = mid / 2, .out_channels = mid, .kernel = 2, .end_padding = 1}),
              make.activated(*this, "stem3", {.in_channels = 2 * mid, .out_channels = mid, .stride = 2}),
              make.activated(*this, "stem4", {.in_channels = mid, .out_channels = outputs, .kernel = 1})} {}

  at::Tensor forward(const at::Tensor& pixels) {
    const at::Tensor x = first_->forward(pixels);
    const at::Tensor pooled = dtengine::max_pool_over_zeros(x, /*kernel=*/2, /*end_padding=*/1);
    return ConvLayer::joined_chain(rest_, x, {.layer = 2, .maps = {pooled}});
  }

 private:
  std::shared_ptr<ConvLayer> first_;
  ConvLayers rest_;
};

/// Layers in a row, whose outputs are all joined to the block's input and mixed by two 1x1 convolutions.
class HgBlock : public Unit {
 public:
  struct Settings {
    int64_t inputs = 0;
    int64_t mid = 0;
    int64_t outputs = 0;
    int layers = 0;
    bool is_light = false;  ///< Whether a layer is a 1x1 and a depthwise 5x5 convolution, and not a 3x3 one.
    bool has_shortcut = false;
    double drop_path = 0;
  };

  HgBlock(const LayerMaker& make, const Settings& settings) {
    const int64_t mid = settings.mid;
    for (int i = 0; i < settings.layers; ++i) {
      const std::string path = concat("layers.", i);
      const int64_t inputs = i == 0 ? settings.inputs : mid;
      join_.earlier_layers.push_back(layers_.size());
      if (settings.is_light) {
        layers_.push_back(
            make.linear(*this, path + ".conv1", {.in_channels = inputs, .out_channels = mid, .kernel = 1}));
        layers_.push_back(make.activated(
            *this, path + ".conv2", {.in_channels = mid, .out_channels = mid, .kernel = 5, .groups = mid}));
      } else {
        layers_.push_back(make.activated(*this, path, {.in_channels = inputs, .out_channels = mid}));
      }
    }
    const int64_t joined = settings.inputs + (settings.layers * mid);
    const int64_t squeezed = settings.outputs / 2;
    join_.layer = layers_.size();
    layers_.push_back(make.activated(*this, "aggregation.0",
                                     {.in_channels = joined, .out_channels = squeezed, .kernel = 1}));
    layers_.push_back(make.activated(
        *this, "aggregation.1", {.in_channels = squeezed, .out_channels = settings.outputs, .kernel = 1}));
    if (settings.has_shortcut)
      shortcut_ = register_module("drop_path", std::make_shared<dtengine::DropPath>(settings.drop_path));
  }

  at::Tensor forward(const at::Tensor& input) {
    at::Tensor mixed = ConvLayer::joined_chain(layers_, input, join_);
    return shortcut_ ? shortcut_->forward(mixed, input) : mixed;
  }

 private:
  ConvLayers layers_;
  dtengine::ChainJoin join_;
  std::shared_ptr<dtengine::DropPath> shortcut_;
};

class HgNetV2 : public StagedClassifier {
 public:
  struct Options : CommonOptions {
    std::string variant = "b0";
    std::optional<bool> affine;
    Sizes own_sizes;
    int head_width = 2048;
    DropPathOption drop_path;

    void declare(dtengine::Schema& schema) {
      schema.add("variant", variant, "size of the model").one_of({"b0", "b1", "b2", "b3", "b4", "b5", "b6"});
      schema.add("affine", affine,
                 "whether a learnt scale and bias follow each ReLU; by default, true for b0 to b3");
      for (const SizeOption& option : kSizeOptions) {
        Numbers& list = own_sizes.*option.list;
        const size_t length = (variants().at("b0").*option.list).size();
        // The stem and the blocks each halve a width.
        const bool is_halved = option.list == &Sizes::stem_widths || option.list == &Sizes::widths;
        schema.add(option.name, list, concat(option.help, "; by default, the variant's"))
            .at_least(is_halved ? 2 : 1)
            .at_most(8192)
            .must([&list, length] { return list.empty() || list.size() == length; },
                  concat("give ", length, " numbers"));
      }
      schema.add("head_width", head_width, "channels of the head's hidden layer, or 0 for none")
          .at_least(0)
          .at_most(65536);
      drop_path.declare(schema);
      CommonOptions::declare(schema);
    }

    Sizes sizes() const {
      Sizes chosen = variants().at(variant);
      for (const SizeOption& option : kSizeOptions) {
        if (!(own_sizes.*option.list).empty()) chosen.*option.list = own_sizes.*option.list;
      }
      return chosen;
    }
  };

  static Architectures architectures(const WeightsOrigin& origin) {
    Architectures known;
    for (const auto& [name, sizes] : variants()) known["hgnetv2_" + name] = {{"variant", name}};
    known = with_stated_options(std::move(known), origin, {{"model_args.head_hidden_size", "head_width"}});
    known["hgnet_v2"] = of_transformers(origin);
    return known;
  }

  HgNetV2(const Options& options, const Context& context) : StagedClassifier(options, context) {
    const Sizes sizes = options.sizes();
    const LayerMaker make{.norm = norm(), .has_affine = options.affine.value_or(options.variant <= "b3")};
    add_unit("stem", std::make_shared<HgStem>(make, channels(), sizes.stem_widths[0], sizes.stem_widths[1]),
             sizes.stem_widths[1], 4, {"embedder"});
    const int all_blocks = std::reduce(sizes.depths.begin(), sizes.depths.end());
    for (int stage = 0, block = 0; stage < 4; ++stage) {
      if (stage > 0) add_downsampling(make, concat("stages.", stage, ".downsample"));
      for (int i = 0; i < sizes.depths[stage]; ++i) {
        const HgBlock::Settings settings{.inputs = channels(),
                                         .mid = sizes.mid_widths[stage],
                                         .outputs = sizes.widths[stage],
                                         .layers = sizes.layers[stage],
                                         .is_light = stage >= 2,
                                         .has_shortcut = i > 0,
                                         .drop_path = options.drop_path.at(block++, all_blocks - 1)};
        add_unit(concat("stages.", stage, ".blocks.", i), std::make_shared<HgBlock>(make, settings),
                 settings.outputs, 1);
      }
    }
    if (options.head_width > 0) add_hidden_layer(options.head_width, make.has_affine);
    add_head("head.fc", options.head_width > 0 ? options.head_width : channels(), /*narrow_start=*/true);
    describe_foreign_forms();
  }

 private:
  void add_downsampling(const LayerMaker& make, const std::string& path) {
    const int64_t width = channels();
    add_step([layer = make.linear(
                  *this, path, {.in_channels = width, .out_channels = width, .stride = 2, .groups = width})](
                 const at::Tensor& x) { return layer->forward(x); },
             width, 2, {path});
  }

  void add_hidden_layer(int64_t width, bool has_affine) {
    hidden_ =
        ConvLayer::create(*this, {"head.last_conv.0"},
                          {.in_channels = channels(), .out_channels = width, .kernel = 1}, Activation::kRelu);
    if (has_affine)
      hidden_->end_with(
          dtengine::add_module(*this, "head.last_conv.2", std::make_shared<dtengine::LearnableAffine>()));
  }

  void describe_foreign_forms() {
    alias("encoder.stages", "stages");
    alias("fc", "head.fc");
    set_architectures(R"(hgnet_v2|hgnetv2_b\d)");
    require_arguments({{"head_hidden_size", kAnyValue}});
    require_setting("stem_strides", list_pattern({2, 1, 1, 2, 1}));
    require_setting("stage_downsample", R"(\[false,true,true,true\])");
    require_setting("stage_downsample_strides", R"(\[\d+,2,2,2\])");
    require_setting("stage_light_block", R"(\[false,false,true,true\])");
    require_setting("stage_kernel_size", list_pattern({3, 3, 5, 5}));
  }

  at::Tensor before_head(const at::Tensor& pooled) override {
    return (hidden_ ? hidden_->forward(pooled) : pooled).flatten(1);
  }

  std::shared_ptr<ConvLayer> hidden_;
};

}  // namespace
}  // namespace zoo

DTENGINE_PLUGIN(registry) {
  registry.add<zoo::HgNetV2>("hgnet_v2", "HGNetV2 B0 to B6, the backbone of D-FINE, as in timm");
}
