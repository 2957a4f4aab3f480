#include "dtengine/transform.h"

#include <ATen/ATen.h>

#include <algorithm>

namespace dtengine {
namespace {

/// [1, C, H, W] over the image's own pixels.
at::Tensor as_tensor(Image& image) {
  const Size size = image.size();
  return at::from_blob(image.bytes().data(), {1, size.height, size.width, image.channels()}, at::kByte)
      .permute({0, 3, 1, 2});
}

Image resized(Image& image, Size size) {
  Image result(size, image.channels());
  at::Tensor output = as_tensor(result);
  at::_upsample_bilinear2d_aa_out(output, as_tensor(image), {size.height, size.width},
                                  /*align_corners=*/false);
  return result;
}

void move_objects(std::vector<Object>& objects, const Window& window) {
  const auto move = [](float& coordinate, int start, int length, int output) {
    const float share = (coordinate - static_cast<float>(start)) / static_cast<float>(length);
    coordinate = std::clamp(share, 0.0F, 1.0F) * static_cast<float>(output);
  };
  const Rectangle& area = window.area;
  for (Object& object : objects) {
    move(object.left, area.left, area.size.width, window.output.width);
    move(object.right, area.left, area.size.width, window.output.width);
    move(object.top, area.top, area.size.height, window.output.height);
    move(object.bottom, area.top, area.size.height, window.output.height);
  }
  std::erase_if(objects, [](const Object& object) {
    return object.right <= object.left || object.bottom <= object.top;
  });
}

}  // namespace

void WindowTransform::apply(Sample& sample, Rng& rng) const {
  const Window window = choose_window(sample.image.size(), rng);
  const Rectangle& area = window.area;
  if (area.top != 0 || area.left != 0 || area.size != sample.image.size())
    sample.image = sample.image.crop(area);
  if (window.output != area.size) sample.image = resized(sample.image, window.output);
  move_objects(sample.annotations.objects, window);
}

}  // namespace dtengine
