#pragma once

#include "dtengine/dataset.h"
#include "dtengine/random.h"
#include "points.h"

namespace keypoints {

/// The two eyes look the same, so a model can tell them apart only if a flip swaps their labels.
class Faces : public dtengine::Dataset {
 public:
  struct Options {
    dtengine::Size size{.height = 32, .width = 32};
    int64_t length = 1000;

    void declare(dtengine::Schema& schema) {
      schema.add("size", size, "of every image").at_least(32);
      schema.add("length", length, "number of images").at_least(1);
    }
  };

  Faces(const Options& options, const Context& context)
      : options_(options), seed_(context.is_validation ? 1 : 0) {}

  dtengine::DatasetInfo info() const override {
    // By this declaration, every transform moves the points, and a mirror swaps the first two.
    const dtengine::FieldSpec points{
        .name = kField, .geometry = dtengine::FieldSpec::Geometry::kPoints, .flip = {1, 0, 2}};
    return {.size = options_.length, .class_names = {"left_eye", "right_eye", "mouth"}, .fields = {points}};
  }

  dtengine::SampleFacts facts(int64_t /*index*/) const override { return {.size = options_.size}; }
  std::string name_of(int64_t index) const override {
    return dtengine::concat("face #", index, " of seed ", seed_);
  }

  dtengine::StoredSample read(int64_t index) const override {
    dtengine::Rng rng = dtengine::Rng(seed_).fork(index);
    const auto draw = [&](int least, int most) { return static_cast<int>(rng.integer(least, most)); };
    const int radius = draw(8, 12);
    const int x = draw(radius, options_.size.width - radius);
    const int y = draw(radius, options_.size.height - radius);
    dtengine::Image image(options_.size, 3, {20, 30, static_cast<uint8_t>(draw(0, 120))});
    const auto square = [&](int column, int row, int reach, dtengine::Color color) {
      image.fill({.top = row - reach, .left = column - reach, .size = {2 * reach, 2 * reach}}, color);
    };
    square(x, y, radius, {230, static_cast<uint8_t>(draw(150, 220)), 140});

    std::vector<float> points;
    const auto feature = [&](int column, int row, dtengine::Color color) {
      square(column, row, 1, color);
      points.insert(points.end(), {static_cast<float>(column), static_cast<float>(row), 1});
    };
    feature(x + (radius / 2), y - (radius / 2), {0, 0, 0});
    feature(x - (radius / 2), y - (radius / 2), {0, 0, 0});
    feature(x, y + (radius / 2), {200, 0, 0});
    return {.image = std::move(image),
            .annotations = {.fields = {{kField, dtengine::Field({3, 3}, points)}}}};
  }

 private:
  Options options_;
  uint64_t seed_;
};

}  // namespace keypoints
