// U-Net (Ronneberger et al., 2015) on any backbone. As in segmentation_models.pytorch, each stage doubles the
// resolution, joins the backbone's map of that size if there is one, and has two 3x3 convolutions.
#include <ATen/ATen.h>

#include "dtengine/backbone.h"
#include "dtengine/classifier.h"
#include "dtengine/layers/channels.h"
#include "dtengine/layers/conv_layer.h"
#include "dtengine/plugin.h"

namespace {

using dtengine::Activation;
using dtengine::concat;
using dtengine::ConvLayer;

class Unet : public dtengine::Classifier {
 public:
  struct Options : dtengine::ClassifierOptions {
    dtengine::Component<Model> backbone;
    int width = 16;
    dtengine::NormOptions norm;

    void declare(dtengine::Schema& schema) {
      schema.add("backbone", backbone, "classifier that gives the feature maps").required();
      schema.add("width", width, "channels of the decoder at full resolution, doubled at each coarser level")
          .at_least(1)
          .at_most(1024);
      norm.declare(schema);
      ClassifierOptions::declare(schema);
    }
  };

  Unet(const Options& options, const Context& context)
      : Classifier(options), backbone_(options.backbone, context) {
    register_module("backbone", backbone_.model());
    const std::vector<dtengine::FeatureInfo>& levels = backbone_.levels();
    int64_t channels = levels.back().channels;
    for (int64_t stride = levels.back().stride / 2; stride >= 1; stride /= 2) {
      Stage stage{.stride = stride};
      for (size_t level = 0; level < levels.size(); ++level) {
        if (levels[level].stride == stride) stage.skip = level;
      }
      channels += stage.skip ? levels[*stage.skip].channels : stride == 1 ? context.in_channels : 0;
      for (size_t i = 0; i < stage.layers.size(); ++i) {
        const std::string name = concat("decoder.", stages_.size(), '.');
        stage.layers.at(i) =
            ConvLayer::create(*this, {.conv = concat(name, "conv", i + 1), .norm = concat(name, "bn", i + 1)},
                              {.in_channels = channels, .out_channels = options.width * stride},
                              Activation::kRelu, options.norm);
        channels = options.width * stride;
      }
      stages_.push_back(std::move(stage));
    }
    head_ = ConvLayer::create(
        *this, {.conv = "head"},
        {.in_channels = channels, .out_channels = context.num_classes, .kernel = 1, .bias = true});
    // From weights near 0, every channel would become a detector of the commonest class, and be off
    // elsewhere.
    head_->conv()->weight.detach().normal_(0, std::sqrt(2.0 / static_cast<double>(channels)));
  }

  dtengine::ModelTraits traits() const override {
    dtengine::ModelTraits traits{.size_divisor = static_cast<int>(backbone_.levels().back().stride),
                                 .heads = {.modules = {"head"}},
                                 .predicts_pixels = true};
    backbone_.add_traits(traits, "backbone");
    return traits;
  }

  at::Tensor logits(const at::Tensor& pixels) override {
    const std::vector<at::Tensor> maps = backbone_.forward(pixels);
    at::Tensor x = maps.back();
    for (const Stage& stage : stages_) {
      // Without a map of the backbone at full resolution, the pixels themselves show where edges are.
      const at::Tensor skip = stage.skip ? maps[*stage.skip] : stage.stride == 1 ? pixels : at::Tensor();
      x = ConvLayer::chain(stage.layers, joined(x, skip));
    }
    return head_->forward(x);
  }

 private:
  struct Stage {
    int64_t stride = 1;
    std::optional<size_t> skip;
    std::array<std::shared_ptr<ConvLayer>, 2> layers;
  };

  static at::Tensor joined(const at::Tensor& x, const at::Tensor& skip) {
    // This only copies values, but autocast would widen them.
    const c10::impl::ExcludeDispatchKeyGuard no_autocast(c10::autocast_dispatch_keyset);
    if (!skip.defined()) return at::upsample_nearest2d(x, {2 * x.size(2), 2 * x.size(3)});
    return dtengine::join_channels({at::upsample_nearest2d(x, skip.sizes().slice(2)), skip.to(x.dtype())});
  }

  dtengine::Backbone backbone_;
  std::vector<Stage> stages_;
  std::shared_ptr<ConvLayer> head_;
};

}  // namespace

DTENGINE_PLUGIN(registry) {
  registry.add<Unet>("unet", "U-Net on any backbone, with logits for each pixel of an image of any size");
}
