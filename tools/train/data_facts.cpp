#include "tools/train/data_facts.h"

#include <algorithm>
#include <cmath>

namespace dtengine {
namespace {

double value_at_share(std::vector<double> values, double share) {
  if (values.empty()) return 0;
  std::ranges::sort(values);
  return values[static_cast<size_t>(share * static_cast<double>(values.size()))];
}

/// The mean length of the runs of one class, along some rows or along some columns, whichever is shorter.
/// The map's largest class is taken for the background, and left out. It is 0 if there is no other class.
double region_width(const Field& map) {
  constexpr int64_t kMaxLines = 32;
  const auto counts = map.histogram();
  const float background = std::ranges::max_element(counts, {}, [](const auto& count) {
                             return count.first < 0 ? 0 : count.second;
                           })->first;
  const auto mean_run = [&](int64_t lines, int64_t line_stride, int64_t length, int64_t stride) {
    double pixels = 0;
    double runs = 0;
    for (int64_t line = 0; line < lines; line += (lines + kMaxLines - 1) / kMaxLines) {
      float label = background;
      for (int64_t i = 0; i < length; ++i) {
        const float previous = label;
        map.read((line * line_stride) + (i * stride), {&label, 1});
        if (label < 0 || label == background) continue;
        ++pixels;
        if (label != previous) ++runs;
      }
    }
    return runs > 0 ? pixels / runs : 0;
  };
  const auto [height, width] = map.size();
  const auto [shorter, longer] =
      std::ranges::minmax({mean_run(height, width, width, 1), mean_run(width, 1, height, width)});
  return shorter > 0 ? shorter : longer;
}

struct LookedAt {
  std::vector<double> sides;
  std::vector<double> aspect_ratios;
  std::vector<double> elongations;
  std::vector<double> object_shares;  ///< Each object's side over its image's.
  int64_t most_objects = 0;

  void add(Size size, const Annotations& annotations) {
    const double ratio = static_cast<double>(size.width) / size.height;
    sides.push_back(mean_side(size));
    aspect_ratios.push_back(ratio);
    elongations.push_back(std::max(ratio, 1 / ratio));
    most_objects = std::max<int64_t>(most_objects, std::ssize(annotations.objects));
    for (const Object& object : annotations.objects) {
      if (object.role == Object::Role::kOrdinary && !object.box.is_empty())
        object_shares.push_back(std::sqrt(object.box.area()) / mean_side(size));
    }
    if (const auto map = annotations.fields.find(kClassMap); map != annotations.fields.end()) {
      if (const double width = region_width(map->second); width > 0)
        object_shares.push_back(width / mean_side(map->second.size()));
    }
  }
};

LookedAt look_at_some(const SampleSource& source) {
  constexpr int64_t kMaxImages = 64;
  constexpr double kMaxPixels = 2e8;  // Most formats are decoded whole to be measured.
  const int64_t size = source.info().size;
  const int64_t count = std::min(size, kMaxImages);
  LookedAt seen;
  std::string failure;
  double pixels = 0;
  for (int64_t i = 0; i < count && pixels < kMaxPixels; ++i) {
    try {
      const int64_t index = i * size / count;
      seen.add(source.image_size(index),
               source.info().is_spatial() ? source.annotations(index) : Annotations());
      pixels += seen.sides.back() * seen.sides.back();
    } catch (const InputError& error) {
      if (failure.empty()) failure = error.what();  // Training reports each bad sample in its turn.
    }
  }
  if (seen.sides.empty()) throw InputError(concat("none of the first images can be read: ", failure));
  return seen;
}

}  // namespace

double mean_side(Size size) {
  return std::sqrt(static_cast<double>(size.height) * size.width);
}

DataFacts measure_data(const SampleSource& source) {
  const LookedAt seen = look_at_some(source);
  const double side = value_at_share(seen.sides, 0.5);
  const auto stretch = [&](double share) { return std::sqrt(value_at_share(seen.aspect_ratios, share)); };
  const auto whole = [](double length) { return std::max(static_cast<int>(std::lround(length)), 1); };
  return {.images = source.info().size,
          .classes = std::ssize(source.info().class_names),
          .channels = source.info().channels,
          .is_spatial = source.info().is_spatial(),
          .usual_size = {.height = whole(side / stretch(0.5)), .width = whole(side * stretch(0.5))},
          .enclosing_size = {.height = whole(side / stretch(0.1)), .width = whole(side * stretch(0.9))},
          .elongation = value_at_share(seen.elongations, 0.5),
          .most_objects = seen.most_objects,
          .object_side = side * value_at_share(seen.object_shares, 0.5),
          .small_object_side = side * value_at_share(seen.object_shares, 0.1)};
}

}  // namespace dtengine
