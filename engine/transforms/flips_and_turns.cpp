#include "engine/transforms/builtins.h"
#include "engine/transforms/common.h"
#include "engine/transforms/warp.h"

namespace dtengine {
namespace {

/// With the number of channels known, the loop is several times as fast.
template <int kChannels>
void mirror_rows(Image& image) {
  const int channels = kChannels > 0 ? kChannels : image.channels();
  for (int y = 0; y < image.size().height; ++y) {
    uint8_t* right = image.pixel(y, image.size().width - 1);
    for (uint8_t* left = image.row(y); left < right; left += channels, right -= channels)
      std::swap_ranges(left, left + channels, right);
  }
}

template <bool kIsVertical>
class Flip : public Transform {
 public:
  struct Options {
    double probability = 0.5;

    void declare(Schema& schema) { add_probability(schema, probability); }
  };

  explicit Flip(const Options& options) : probability_(options.probability) {}

  void apply(Sample& sample, Rng& rng) const override {
    if (!rng.chance(probability_)) return;
    Image& image = sample.image;
    const Size size = image.size();
    if constexpr (kIsVertical) {
      for (int y = 0; y < size.height / 2; ++y)
        std::swap_ranges(image.row(y), image.row(y + 1), image.row(size.height - 1 - y));
      sample.move_annotations({.yy = -1, .y0 = static_cast<double>(size.height)}, size);
    } else {
      image.channels() == 3 ? mirror_rows<3>(image) : mirror_rows<0>(image);
      sample.move_annotations({.xx = -1, .x0 = static_cast<double>(size.width)}, size);
    }
  }

 private:
  double probability_;
};

class RandomRotation : public Transform {
 public:
  struct Options : WarpOptions {
    std::vector<double> degrees;
    double probability = 1;

    void declare(Schema& schema) {
      schema.add("degrees", degrees, "anticlockwise: the most either way, or [least, most]")
          .required()
          .must(
              [this] {
                return degrees.size() == 1 ? degrees[0] >= 0
                                           : degrees.size() == 2 && degrees[0] <= degrees[1];
              },
              "must be one number from 0 up, or [least, most]");
      add_probability(schema, probability);
      WarpOptions::declare(schema);
    }
  };

  explicit RandomRotation(Options options) : options_(std::move(options)) {}

  void apply(Sample& sample, Rng& rng) const override {
    if (!rng.chance(options_.probability)) return;
    const std::vector<double>& degrees = options_.degrees;
    const double angle = rng.uniform(degrees.size() == 1 ? -degrees[0] : degrees[0], degrees.back());
    warp(sample, rotation(angle, sample.image.size()), options_);
  }

 private:
  Options options_;
};

}  // namespace

void register_flips_and_turns(Registry& registry) {
  registry.add<Flip<false>>("horizontal_flip", "Left to right, at random");
  registry.add<Flip<true>>("vertical_flip", "Top to bottom, at random");
  registry.add<RandomRotation>("random_rotation", "A turn about the centre that keeps the size");
}

}  // namespace dtengine
