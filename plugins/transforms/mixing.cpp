// Mixup (Zhang et al., 2018) and CutMix (Yun et al., 2019), with one draw for a whole batch as in
// torchvision.
#include "dtengine/plugin.h"
#include "plugins/transforms/common.h"
#include "plugins/transforms/pixel_kernels.h"

namespace dtengine {
namespace {

class BetaMixing : public MixingTransform {
 public:
  struct Options {
    double alpha = 1;
    double probability = 1;

    void declare(Schema& schema) {
      schema
          .add("alpha", alpha,
               "the parameter of the distribution Beta(alpha, alpha), from which the other image's share is "
               "drawn")
          .above(0)
          .at_most(1e6);
      add_probability(schema, probability);
    }
  };

  explicit BetaMixing(const Options& options) : options_(options) {}

  double mix(Image& image, const Image& partner, Rng rng) const final {
    if (!rng.chance(options_.probability)) return 0;
    const double share = rng.beta(options_.alpha, options_.alpha);
    return mix_in(image, partner, share, rng);
  }

 private:
  /// Returns the partner's actual share, which may differ from `share`.
  virtual double mix_in(Image& image, const Image& partner, double share, Rng& rng) const = 0;

  Options options_;
};

class Mixup : public BetaMixing {
 public:
  using BetaMixing::BetaMixing;

  void check(const DatasetInfo& data) const override {
    for (const FieldSpec& spec : data.fields) {
      if (spec.geometry == FieldSpec::Geometry::kMap)
        throw InputError("it blends pixels, and the data's map '" + spec.name +
                         "' cannot be blended; use cutmix");
    }
  }

 private:
  double mix_in(Image& image, const Image& partner, double share, Rng& /*rng*/) const override {
    kernels::mix_levels(image.bytes(), partner.bytes().data(), rounded(share * 0x10000));
    return share;
  }
};

class CutMix : public BetaMixing {
 public:
  using BetaMixing::BetaMixing;

 private:
  double mix_in(Image& image, const Image& partner, double share, Rng& rng) const override {
    const auto stretch = [&](int side) {
      const auto centre = static_cast<int>(rng.integer(0, side - 1));
      const auto reach = static_cast<int>(0.5 * std::sqrt(share) * side);
      return std::pair(std::max(centre - reach, 0), std::min(centre + reach, side));
    };
    const auto [left, right] = stretch(image.size().width);
    const auto [top, bottom] = stretch(image.size().height);
    const Rectangle area{.top = top, .left = left, .size = {bottom - top, right - left}};
    if (Box::of(area).is_empty()) return 0;
    image.paste(partner.crop(area), top, left);
    return Box::of(area).area() / Box::of({.size = image.size()}).area();
  }
};

}  // namespace

DTENGINE_PLUGIN(registry) {
  registry.add<Mixup>("mixup",
                      "Blends each image and its label with those of the previous sample in the batch");
  registry.add<CutMix>(
      "cutmix", "Pastes in a rectangle of the previous image in the batch, and mixes their labels by area");
}

}  // namespace dtengine
