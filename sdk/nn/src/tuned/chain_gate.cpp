#include "tuned/chain_gate.h"

#include "kernels/channel_mixing.h"

namespace dtengine::tuned {
namespace {

constexpr int64_t kValuesInRun = 2048;

int64_t area_of(const at::Tensor& images) {
  return images.size(2) * images.size(3);
}

/// Calls visit(image, first pixel, pixels) for runs that stay within one image, and in the first-level cache.
template <class Visit>
void for_each_run_in_image(const kernels::Images& images, PixelRange pixels, const Visit& visit) {
  const int64_t area = images.height * images.width;
  const int64_t most = at::divup(kValuesInRun, images.channels);
  for (int64_t first = pixels.first, image = first / area; first < pixels.end;) {
    const int64_t end = std::min({pixels.end, first + most, (image + 1) * area});
    visit(image, first, end - first);
    first = end;
    if (end == (image + 1) * area) ++image;
  }
}

kernels::Split whole_pixels(Values values, int64_t pixels, int64_t channels) {
  return {.data = values, .rows = pixels, .width = channels, .stride = channels};
}

/// Where a source that has no parts holds them, or else computed in `room`.
Values pixels_from(const PixelSource& source, int64_t first, int64_t pixels, Values room) {
  if (source.is_stored()) return from_pixel(source.images, first);
  source.compute(first, pixels, room);
  return room;
}

}  // namespace

PixelSource scaled_by_image(PixelSource source, const float* factors) {
  PixelSource scaled{.images = source.images};
  scaled.compute = [images = images_of(scaled.images), source = std::move(source), factors](
                       int64_t start, int64_t count, Values to) {
    const int64_t channels = images.channels;
    for_each_run_in_image(images, {start, start + count}, [&](int64_t image, int64_t first, int64_t pixels) {
      const Values own = to + ((first - start) * channels);
      kernels::weigh_split(whole_pixels(pixels_from(source, first, pixels, own), pixels, channels),
                           factors + (image * channels), {}, own);
    });
  };
  return scaled;
}

void ImageSums::add(int64_t part, int64_t first_pixel, int64_t pixels) {
  const kernels::Images images = images_of(source_.images);
  const int64_t channels = images.channels;
  const Scratch room(1, at::divup(kValuesInRun + channels, 2 * kLine) * 2 * kLine, images.data.element);
  const Values own = room.values(0);
  for_each_run_in_image(
      images, {first_pixel, first_pixel + pixels}, [&](int64_t image, int64_t first, int64_t count) {
        std::vector<float>& sums = of_parts_[part].try_emplace(image, channels).first->second;
        kernels::sum_split(whole_pixels(pixels_from(source_, first, count, own), count, channels),
                           from_pixel(other_, first), sums.data());
      });
}

at::Tensor ImageSums::totals() const {
  const int64_t channels = source_.images.size(1);
  at::Tensor all = at::zeros({source_.images.size(0), channels, 1, 1}, at::kFloat);
  for (const auto& of_part : of_parts_) {
    for (const auto& [image, sums] : of_part) {
      float* const totals = all.data_ptr<float>() + (image * channels);
      std::ranges::transform(sums, std::span(totals, sums.size()), totals, std::plus());
    }
  }
  return all;
}

at::Tensor channel_means(const PixelSource& source) {
  ImageSums sums(source, {});
  pixel_blocks(source.images).for_each_block([&](int64_t part, int64_t first, int64_t count) {
    source.prefetch(first + count, count);
    sums.add(part, first, count);
  });
  return sums.totals().div_(area_of(source.images));
}

void pass_through_gate(const at::Tensor& gradient, const at::Tensor& factors, const at::Tensor& of_means,
                       const Finish& finish) {
  const kernels::Images images = images_of(gradient);
  const int64_t channels = images.channels;
  const at::Tensor offsets = (of_means / area_of(gradient)).contiguous();
  pixel_blocks(gradient).for_each_block([&](int64_t part, int64_t start, int64_t count) {
    prefetch_pixels(gradient, start + count, count);
    for_each_run_in_image(images, {start, start + count}, [&](int64_t image, int64_t first, int64_t pixels) {
      kernels::spread_to_split(images.pixel(first), factors.const_data_ptr<float>() + (image * channels),
                               offsets.const_data_ptr<float>() + (image * channels),
                               whole_pixels(images.pixel(first), pixels, channels));
    });
    if (finish) finish(part, start, count);
  });
}

}  // namespace dtengine::tuned
