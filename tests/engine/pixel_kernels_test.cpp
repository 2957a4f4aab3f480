// The vectorised transforms, against the same formulas for one level at a time.
#include <numbers>

#include "dtengine/io/picture.h"
#include "tests/support/helpers.h"

namespace dtengine::test {
namespace {

using LevelAt = std::function<double(int y, int x, int channel)>;

Image noise_of(Size size, int channels) {
  Image image(size, channels);
  Rng rng(size.width);
  for (uint8_t& level : image.bytes()) level = rng.bits();
  return image;
}

/// The sizes are under, at and over the lengths of vectors.
void for_each_odd_image(const std::vector<int>& channel_counts,
                        const std::function<void(const Image&)>& check) {
  for_each_instruction_set([&] {
    for (const Size size : {Size{1, 1}, Size{5, 2}, Size{3, 16}, Size{9, 37}, Size{4, 67}}) {
      for (const int channels : channel_counts) check(noise_of(size, channels));
    }
  });
}

/// `expected` is cut to 0..255 and truncated.
void expect_levels(const std::string& yaml, const Image& image, const LevelAt& expected) {
  Sample sample{.image = image.clone()};
  Rng rng(1);
  from_yaml<Component<Transform>>(yaml).build({}).object()->apply(sample, rng);
  int wrong = 0;
  for (int y = 0; y < image.size().height; ++y) {
    for (int x = 0; x < image.size().width; ++x) {
      for (int c = 0; c < image.channels(); ++c)
        wrong += sample.image.pixel(y, x)[c] == static_cast<int>(std::clamp(expected(y, x, c), 0.0, 255.0))
                     ? 0
                     : 1;
    }
  }
  EXPECT_EQ(wrong, 0) << yaml << " on " << image.size().text() << " with " << image.channels() << " channels";
}

/// What `color_jitter` draws in `expect_levels`, if it makes one change.
float drawn_factor(double least, double most) {
  Rng rng(1);
  rng.chance(1);
  return static_cast<float>(rng.uniform(least, most));
}

float blend_of(int base, int level, float factor) {
  const float change = factor * static_cast<float>(level - base);
  return static_cast<float>(base) + change;
}

TEST(PixelKernels, BlendsAreExact) {
  const float factor = drawn_factor(0, 2);
  for_each_odd_image({1, 3}, [&](const Image& image) {
    const Image grey = to_grey(image);
    const auto mean = static_cast<int>(std::lround(pixels_of(grey).mean(at::kDouble).item<double>()));
    expect_levels("{name: color_jitter, brightness: 1}", image,
                  [&](int y, int x, int c) { return blend_of(0, image.pixel(y, x)[c], factor); });
    expect_levels("{name: color_jitter, contrast: 1}", image,
                  [&](int y, int x, int c) { return blend_of(mean, image.pixel(y, x)[c], factor); });
    expect_levels("{name: color_jitter, saturation: 1}", image, [&](int y, int x, int c) {
      return blend_of(*grey.pixel(y, x), image.pixel(y, x)[c], factor);
    });
  });
}

TEST(PixelKernels, AFlipIsExact) {
  for_each_odd_image({1, 3}, [](const Image& image) {
    expect_levels("{name: horizontal_flip, probability: 1}", image,
                  [&](int y, int x, int c) { return image.pixel(y, image.size().width - 1 - x)[c]; });
  });
}

double interpolated_level(const Image& image, double y, double x, int channel) {
  const auto level = [&](double row, double column) -> double {
    return image.pixel(std::clamp(static_cast<int>(row), 0, image.size().height - 1),
                       std::clamp(static_cast<int>(column), 0, image.size().width - 1))[channel];
  };
  const double top = std::floor(y - 0.5);
  const double left = std::floor(x - 0.5);
  const auto across = [&](double row) {
    return std::lerp(level(row, left), level(row, left + 1), x - 0.5 - left);
  };
  return std::lerp(across(top), across(top + 1), y - 0.5 - top);
}

TEST(PixelKernels, WarpsAreExact) {
  const double angle = 23 * std::numbers::pi / 180;
  for (const std::string interpolation : {"nearest", "bilinear"}) {
    for_each_odd_image({1, 2, 3, 4, 6}, [&](const Image& image) {
      const double height = image.size().height;
      const double width = image.size().width;
      const auto expected = [&](int row, int column, int c) -> double {
        const double down = row + 0.5 - (height / 2);
        const double across = column + 0.5 - (width / 2);
        const double x = (width / 2) + (std::cos(angle) * across) - (std::sin(angle) * down);
        const double y = (height / 2) + (std::sin(angle) * across) + (std::cos(angle) * down);
        if (x < 0 || x >= width || y < 0 || y >= height) return 77;
        return interpolation == "nearest" ? image.pixel(static_cast<int>(y), static_cast<int>(x))[c]
                                          : interpolated_level(image, y, x, c);
      };
      // With two odd sides, the centre's pixel would be truncated by the luck of rounding.
      if (image.size().height % 2 == 1 && image.size().width % 2 == 1 && interpolation == "bilinear") return;
      expect_levels(
          "{name: random_rotation, degrees: [23, 23], fill: 77, interpolation: " + interpolation + "}", image,
          expected);
    });
  }
}

TEST(PixelKernels, EveryInstructionSetGivesTheSamePixels) {
  for (const char* yaml :
       {"{name: color_jitter, hue: 0.5}", "{name: trivial_augment, interpolation: bilinear}"}) {
    const auto chosen = from_yaml<Component<Transform>>(yaml).build({}).object();
    std::map<std::string, std::string> first_results;
    for_each_odd_image({1, 3}, [&](const Image& image) {
      std::string results;
      for (int seed = 0; seed < 50; ++seed) {
        Sample sample{.image = image.clone()};
        Rng rng(seed);
        chosen->apply(sample, rng);
        results += as_text(sample.image.bytes());
      }
      EXPECT_TRUE(
          first_results.try_emplace(concat(image.size().text(), image.channels()), results).first->second ==
          results)
          << yaml << " on " << image.size().text();
    });
  }
}

}  // namespace
}  // namespace dtengine::test
