#include "plugins/datasets/concat/class_map_part.h"

#include <algorithm>
#include <utility>

#include "dtengine/io/class_regions.h"

namespace dtengine {
namespace {

template <class Test>
Mask pixels_whose_label(const Field& map, const Test& passes) {
  Image pixels(map.size(), 1);
  map.for_each_part([&](int64_t first, std::span<const float> labels) {
    std::ranges::transform(labels, pixels.bytes().begin() + first, passes);
  });
  return Mask::from_image(pixels);
}

}  // namespace

ClassMapPart::ClassMapPart(DatasetInfo& info) : background_(background_label_of_map(info.class_names)) {
  for (std::string& name : std::exchange(info.class_names, {})) {
    const bool is_background = std::ssize(labels_) == background_;
    labels_.push_back(is_background ? kNoLabel : std::ssize(info.class_names));
    if (!is_background) info.class_names.push_back(std::move(name));
  }
  info.class_ids.clear();
  info.fields.clear();
  info.has_objects = info.has_masks = true;
}

void ClassMapPart::convert(StoredSample& sample) const {
  const Field map = std::move(sample.annotations.fields[kClassMap]);
  sample.annotations = {.objects = objects_in_class_map(map, labels_)};
  sample.ignored_pixels = pixels_whose_label(map, [](float label) { return label < 0; });
  if (background_ == kNoLabel) return;
  sample.background_pixels =
      pixels_whose_label(map, [this](float label) { return label == static_cast<float>(background_); });
}

}  // namespace dtengine
