#include <cstring>

#include "dtengine/plugin.h"
#include "plugins/transforms/common.h"
#include "plugins/transforms/pixel_kernels.h"
#include "plugins/transforms/warp.h"

namespace dtengine {
namespace {

void mirror_rows(Image& image) {
  const size_t channels = image.channels();
  const size_t length = image.row_bytes();
  std::vector<uint8_t> copy(length);
  for (int y = 0; y < image.size().height; ++y) {
    uint8_t* row = image.row(y);
    std::memcpy(copy.data(), row, length);
    if (channels == 3) {
      kernels::mirror(copy, row);
      continue;
    }
    for (size_t i = 0; i < length; i += channels)
      std::copy_n(&copy[length - channels - i], channels, row + i);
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

  std::optional<TransformTraits> traits() const override { return same_size(probability_ == 1); }

  void apply(Sample& sample, Rng& rng) const override {
    if (!rng.chance(probability_)) return;
    Image& image = sample.image;
    const Size size = image.size();
    if constexpr (kIsVertical) {
      for (int y = 0; y < size.height / 2; ++y)
        std::swap_ranges(image.row(y), image.row(y + 1), image.row(size.height - 1 - y));
      sample.move_annotations({.yy = -1, .y0 = static_cast<double>(size.height)}, size);
    } else {
      mirror_rows(image);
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
      add_angles(schema, "degrees", degrees,
                 "the angle of the anticlockwise rotation: the most either way, or [least, most]")
          .required();
      add_probability(schema, probability);
      WarpOptions::declare(schema);
    }
  };

  explicit RandomRotation(Options options)
      : options_(std::move(options)), degrees_(Interval::of_angles(options_.degrees)) {}

  std::optional<TransformTraits> traits() const override {
    return same_size(options_.probability == 1 && degrees_.least == degrees_.most && degrees_.most != 0);
  }

  void apply(Sample& sample, Rng& rng) const override {
    if (!rng.chance(options_.probability)) return;
    warp(sample, rotation(degrees_.draw(rng), sample.image.size()), options_);
  }

 private:
  Options options_;
  Interval degrees_;
};

}  // namespace

DTENGINE_PLUGIN(registry) {
  registry.add<Flip<false>>("horizontal_flip", "Mirrors the image from left to right, at random");
  registry.add<Flip<true>>("vertical_flip", "Mirrors the image from top to bottom, at random");
  registry.add<RandomRotation>("random_rotation",
                               "Rotates the image about its centre by a random angle, and keeps its size");
}

}  // namespace dtengine
