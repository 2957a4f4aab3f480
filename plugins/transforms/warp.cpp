#include "plugins/transforms/warp.h"

#include <numbers>

#include "plugins/transforms/pixel_kernels.h"

namespace dtengine {

Affine about_centre(const Affine& linear, Size size) {
  const Affine from_centre{.x0 = size.width / 2.0, .y0 = size.height / 2.0};
  return from_centre.inverse().then(linear).then(from_centre);
}

Affine rotation(double degrees, Size size) {
  const double cosine = std::cos(degrees * std::numbers::pi / 180);
  const double sine = std::sin(degrees * std::numbers::pi / 180);
  return about_centre({.xx = cosine, .xy = sine, .yx = -sine, .yy = cosine}, size);
}

void warp(Sample& sample, const Affine& motion, const WarpOptions& options,
          std::optional<double> min_visible) {
  const Size size = sample.image.size();
  const int channels = sample.image.channels();
  const Image fill({1, 1}, channels, options.fill.color());
  std::vector<uint8_t> source;
  source.reserve(sample.image.bytes().size() + fill.bytes().size() + channels + kernels::kWarpSlack);
  for (const auto part : {std::as_const(sample.image).bytes(), fill.bytes()})
    source.insert(source.end(), part.begin(), part.end());
  source.resize(source.size() + channels + kernels::kWarpSlack);
  const auto move_pixels =
      options.interpolation == "nearest" ? kernels::warp_nearest : kernels::warp_bilinear;
  move_pixels({.pixels = source.data(), .size = size, .channels = channels}, motion.inverse(),
              sample.image.row(0));
  sample.move_annotations(motion, size, min_visible);
}

}  // namespace dtengine
