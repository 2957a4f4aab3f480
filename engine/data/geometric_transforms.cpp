// Crops, resizes and flips, each with the meaning of its namesake in torchvision.
#include <algorithm>
#include <cmath>

#include "dtengine/error.h"
#include "dtengine/transform.h"
#include "engine/data/builtins.h"

namespace dtengine {
namespace {

/// Halves go to the even neighbour, as with Python's round().
int rounded(double number) {
  return static_cast<int>(std::nearbyint(std::min(number, 1e9)));
}

Rectangle random_placement(Size within, Size size, Rng& rng) {
  const auto top = static_cast<int>(rng.integer(0, within.height - size.height));
  const auto left = static_cast<int>(rng.integer(0, within.width - size.width));
  return {.top = top, .left = left, .size = size};
}

class Resize : public WindowTransform {
 public:
  struct Options {
    std::vector<int> size;

    void declare(Schema& schema) {
      schema.add("size", size, "one number for the shorter side, or [height, width]")
          .required()
          .at_least(1)
          .must([this] { return size.size() == 1 || size.size() == 2; },
                "must be one number or [height, width]");
    }
  };

  explicit Resize(const Options& options) : size_(options.size) {}

  Window choose_window(Size input, Rng& /*rng*/) const override {
    if (size_.size() == 2)
      return {.area = {.size = input}, .output = {.height = size_[0], .width = size_[1]}};
    const int shorter = std::min(input.height, input.width);
    const auto scaled = [&](int side) {
      return static_cast<int>(std::min<int64_t>(int64_t{side} * size_[0] / shorter, INT32_MAX));
    };
    return {.area = {.size = input},
            .output = {.height = scaled(input.height), .width = scaled(input.width)}};
  }

 private:
  std::vector<int> size_;
};

struct CropOptions {
  Size size;

  void declare(Schema& schema) { schema.add("size", size, "the size of the result").required(); }
};

class CenterCrop : public WindowTransform {
 public:
  using Options = CropOptions;

  explicit CenterCrop(const Options& options) : size_(options.size) {}

  Window choose_window(Size input, Rng& /*rng*/) const override {
    const auto start = [](int side, int wanted) {
      return side >= wanted ? rounded((side - wanted) / 2.0) : -((wanted - side) / 2);
    };
    return {.area = {.top = start(input.height, size_.height),
                     .left = start(input.width, size_.width),
                     .size = size_},
            .output = size_};
  }

 private:
  Size size_;
};

class RandomCrop : public WindowTransform {
 public:
  struct Options : CropOptions {
    int padding = 0;

    void declare(Schema& schema) {
      CropOptions::declare(schema);
      schema.add("padding", padding, "black pixels added on every side first").at_least(0).at_most(10'000);
    }
  };

  explicit RandomCrop(const Options& options) : size_(options.size), padding_(options.padding) {}

  Window choose_window(Size input, Rng& rng) const override {
    const Size padded{.height = input.height + (2 * padding_), .width = input.width + (2 * padding_)};
    if (padded.height < size_.height || padded.width < size_.width) {
      throw InputError(concat("cannot crop ", size_.text(), " from ", padded.text(),
                              ", padding included; resize first, or raise 'padding'"));
    }
    Rectangle area = random_placement(padded, size_, rng);
    area.top -= padding_;
    area.left -= padding_;
    return {.area = area, .output = size_};
  }

 private:
  Size size_;
  int padding_;
};

class RandomResizedCrop : public WindowTransform {
 public:
  struct Options : CropOptions {
    std::vector<double> scale = {0.08, 1};
    std::vector<double> ratio = {3.0 / 4, 4.0 / 3};

    void declare(Schema& schema) {
      CropOptions::declare(schema);
      const auto add_range = [&](const char* name, std::vector<double>& range, const char* help) -> Option& {
        return schema.add(name, range, help)
            .above(0)
            .must([&range] { return range.size() == 2 && range[0] <= range[1]; }, "must be [least, most]");
      };
      add_range("scale", scale, "least and most share of the image's area").at_most(1);
      add_range("ratio", ratio, "least and most width over height");
    }
  };

  explicit RandomResizedCrop(Options options) : options_(std::move(options)) {}

  Window choose_window(Size input, Rng& rng) const override {
    return {.area = choose_area(input, rng), .output = options_.size};
  }

 private:
  Rectangle choose_area(Size input, Rng& rng) const {
    const double least_ratio = options_.ratio[0];
    const double most_ratio = options_.ratio[1];
    for (int attempt = 0; attempt < 10; ++attempt) {
      const double area = rng.uniform(options_.scale[0], options_.scale[1]) * input.height * input.width;
      const double ratio = std::exp(rng.uniform(std::log(least_ratio), std::log(most_ratio)));
      const Size size{.height = rounded(std::sqrt(area / ratio)), .width = rounded(std::sqrt(area * ratio))};
      if (size.height >= 1 && size.width >= 1 && size.height <= input.height && size.width <= input.width) {
        return random_placement(input, size, rng);
      }
    }
    // The largest central part that has an allowed shape.
    const Size size{.height = std::clamp(rounded(input.width / least_ratio), 1, input.height),
                    .width = std::clamp(rounded(input.height * most_ratio), 1, input.width)};
    return {.top = (input.height - size.height) / 2, .left = (input.width - size.width) / 2, .size = size};
  }

  Options options_;
};

class HorizontalFlip : public Transform {
 public:
  struct Options {
    double probability = 0.5;

    void declare(Schema& schema) {
      schema.add("probability", probability, "of a flip").at_least(0).at_most(1);
    }
  };

  explicit HorizontalFlip(const Options& options) : probability_(options.probability) {}

  void apply(Sample& sample, Rng& rng) const override {
    if (!rng.chance(probability_)) return;
    Image& image = sample.image;
    const int channels = image.channels();
    for (int y = 0; y < image.size().height; ++y) {
      uint8_t* right = image.row(y) + image.row_bytes() - channels;
      for (uint8_t* left = image.row(y); left < right; left += channels, right -= channels) {
        std::swap_ranges(left, left + channels, right);
      }
    }
    const auto width = static_cast<float>(image.size().width);
    for (Object& object : sample.annotations.objects) {
      object.left = width - std::exchange(object.right, width - object.left);
    }
  }

 private:
  double probability_;
};

}  // namespace

void register_geometric_transforms(Registry& registry) {
  registry.add<Resize>("resize", "Antialiased bilinear resize");
  registry.add<CenterCrop>("center_crop", "The middle of the image, padded with black if it is too small");
  registry.add<RandomCrop>("random_crop", "A part of fixed size, from anywhere in the padded image");
  registry.add<RandomResizedCrop>("random_resized_crop", "A part of random size and shape, resized");
  registry.add<HorizontalFlip>("horizontal_flip", "Left to right, at random");
}

}  // namespace dtengine
