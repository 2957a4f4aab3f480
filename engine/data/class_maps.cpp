#include "engine/data/class_maps.h"

#include <algorithm>
#include <numeric>

#include "dtengine/error.h"
#include "dtengine/text.h"

namespace dtengine {
namespace {

/// For each pixel, the index of the object that shows there. It goes column by column, as masks do.
class PixelOwners {
 public:
  static constexpr int32_t kBackground = -1;
  static constexpr int32_t kUnlabelled = -2;

  explicit PixelOwners(Size size) : size_(size), owners_(int64_t{size.height} * size.width, kBackground) {}

  int32_t at(int row, int column) const { return owners_[(int64_t{column} * size_.height) + row]; }

  template <class Visit>
  void for_each_in(const Mask& mask, const Visit& visit) {
    if (!mask.is_defined()) return;
    if (mask.size() != size_)
      throw InputError(
          concat("an object's mask is ", mask.size().text(), ", but the image is ", size_.text()));
    for (const auto& [x, top, bottom] : mask.spans()) {
      for (int32_t& owner : std::span(owners_).subspan((int64_t{x} * size_.height) + top, bottom - top))
        visit(owner);
    }
  }
  void fill(const Mask& mask, int32_t owner) {
    for_each_in(mask, [owner](int32_t& pixel) { pixel = owner; });
  }

 private:
  Size size_;
  std::vector<int32_t> owners_;
};

/// Some formats keep no order, and people draw a house before the field around it.
void uncover_hidden_objects(PixelOwners& owners, const std::vector<Object>& objects) {
  std::vector<int64_t> areas(objects.size());
  std::ranges::transform(objects, areas.begin(), [](const Object& object) { return object.mask.area(); });
  std::vector<int32_t> by_area(objects.size());
  std::iota(by_area.begin(), by_area.end(), 0);
  std::ranges::stable_sort(by_area, std::greater(), [&](int32_t index) { return areas[index]; });
  for (const int32_t index : by_area) {
    const auto is_larger = [&](int32_t owner) { return owner >= 0 && areas[owner] > areas[index]; };
    int64_t hidden = 0;
    owners.for_each_in(objects[index].mask, [&](int32_t owner) { hidden += is_larger(owner) ? 1 : 0; });
    if (5 * hidden <= 4 * areas[index]) continue;
    owners.for_each_in(objects[index].mask,
                       [&](int32_t& owner) { owner = is_larger(owner) ? index : owner; });
  }
}

}  // namespace

Field filled_class_map(const StoredSample& sample, Size size, std::span<const int64_t> labels,
                       int64_t background) {
  Image::check_size(size);
  const std::vector<Object>& objects = sample.annotations.objects;
  PixelOwners owners(size);
  for (const Object& object : objects) {
    if (object.label < 0 || object.label >= std::ssize(labels))
      throw InputError(
          concat("an object has the label ", object.label, ", but there are ", labels.size(), " classes"));
    if (!object.mask.is_defined()) owners.fill(Mask::from_box(size, object.box), PixelOwners::kUnlabelled);
  }
  for (int32_t index = 0; index < std::ssize(objects); ++index) owners.fill(objects[index].mask, index);
  uncover_hidden_objects(owners, objects);
  owners.fill(sample.background_pixels, PixelOwners::kBackground);
  owners.fill(sample.ignored_pixels, PixelOwners::kUnlabelled);

  FieldBuilder map({size.height, size.width});
  std::vector<float> row(size.width);
  for (int y = 0; y < size.height; ++y) {
    for (int x = 0; x < size.width; ++x) {
      const int32_t owner = owners.at(y, x);
      const int64_t of_no_object = owner == PixelOwners::kBackground ? background : kNoLabel;
      row[x] = static_cast<float>(owner >= 0 ? labels[objects[owner].label] : of_no_object);
    }
    map.append(row);
  }
  return std::move(map).finish();
}

}  // namespace dtengine
