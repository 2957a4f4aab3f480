#include "plugins/transforms/pixel_operations.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <numeric>
#include <vector>

#include "plugins/transforms/pixel_kernels.h"

namespace dtengine {
namespace {

using LevelMap = std::array<uint8_t, 256>;
using Histogram = std::array<int64_t, 256>;

template <class Function>
LevelMap tabulate(const Function& function) {
  LevelMap map{};
  for (int level = 0; level < 256; ++level)
    map[level] = static_cast<uint8_t>(std::clamp<double>(function(level), 0, 255));
  return map;
}

/// Calls work(level, channel) for each level in turn, so that neighbouring calls do not wait for each other.
template <class Work>
void for_each_level(Image& image, const Work& work) {
  const std::span<uint8_t> bytes = image.bytes();
  const auto walk = [=](auto channels) {
    for (size_t i = 0; i < bytes.size(); i += channels) {
      for (size_t c = 0; c < channels; ++c) work(bytes[i + c], c);
    }
  };
  if (image.channels() == 3) return walk(std::integral_constant<size_t, 3>());
  walk(static_cast<size_t>(image.channels()));
}

/// `choose` gives each channel's map from its histogram.
template <class Choose>
void map_channels(Image& image, const Choose& choose) {
  std::vector<Histogram> histograms(image.channels());
  for_each_level(image, [counts = histograms.data()](uint8_t level, size_t c) { ++counts[c][level]; });
  std::vector<LevelMap> maps;
  maps.reserve(histograms.size());
  for (const Histogram& counts : histograms) {
    int darkest = 0;
    int brightest = 255;
    while (counts[darkest] == 0) ++darkest;
    while (counts[brightest] == 0) --brightest;
    maps.push_back(darkest < brightest ? choose(counts, darkest, brightest) : tabulate(std::identity()));
  }
  for_each_level(image, [map = maps.data()](uint8_t& level, size_t c) { level = map[c][level]; });
}

}  // namespace

void adjust_brightness(Image& image, double factor) {
  kernels::blend_with_level(image.bytes(), 0, static_cast<float>(factor));
}

void adjust_contrast(Image& image, double factor) {
  const std::span<uint8_t> bytes = image.bytes();
  const bool is_rgb = image.channels() == 3;
  const int64_t total =
      is_rgb ? kernels::sum_of_greys(bytes) : std::accumulate(bytes.begin(), bytes.end(), int64_t{0});
  const size_t count = bytes.size() / (is_rgb ? 3 : 1);
  const auto mean = static_cast<int>(std::lround(static_cast<double>(total) / static_cast<double>(count)));
  kernels::blend_with_level(bytes, mean, static_cast<float>(factor));
}

void adjust_saturation(Image& image, double factor) {
  if (image.channels() == 3) kernels::blend_with_grey(image.bytes(), static_cast<float>(factor));
}

void adjust_sharpness(Image& image, double factor) {
  if (image.size().width < 3) return;
  const Image source = image.clone();
  const size_t inner_bytes = image.row_bytes() - (size_t{2} * image.channels());
  for (int y = 1; y + 1 < image.size().height; ++y) {
    kernels::blend_with_smoothed({source.pixel(y - 1, 1), source.pixel(y, 1), source.pixel(y + 1, 1)},
                                 image.channels(), static_cast<float>(factor),
                                 {image.pixel(y, 1), inner_bytes});
  }
}

void shift_hue(Image& image, double shift) {
  if (image.channels() == 3)
    kernels::turn_hue(image.bytes(), static_cast<float>(6 * (shift - std::floor(shift))));
}

void posterize(Image& image, int bits) {
  const auto kept = static_cast<uint8_t>(0xFF00 >> std::clamp(bits, 0, 8));
  for (uint8_t& level : image.bytes()) level &= kept;
}

void solarize(Image& image, double threshold) {
  if (threshold > UINT8_MAX) return;
  const auto first = static_cast<uint8_t>(std::ceil(std::max(threshold, 0.0)));
  for (uint8_t& level : image.bytes()) level = level < first ? level : UINT8_MAX - level;
}

void autocontrast(Image& image) {
  map_channels(image, [](const Histogram& /*counts*/, int darkest, int brightest) {
    const double scale = 255.0 / (brightest - darkest);
    return tabulate([&](int level) { return (level * scale) - (darkest * scale); });
  });
}

void equalize(Image& image) {
  map_channels(image, [](const Histogram& counts, int /*darkest*/, int brightest) {
    Histogram darker{};
    std::exclusive_scan(counts.begin(), counts.end(), darker.begin(), int64_t{0});
    const int64_t step = darker[brightest] / 255;
    return tabulate([&](int level) { return step == 0 ? level : (darker[level] + (step / 2)) / step; });
  });
}

}  // namespace dtengine
