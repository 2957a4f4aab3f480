#include "tuned/global_pool.h"

#include <span>

#include "layers/tensor_traits.h"
#include "tuned/workspace.h"

namespace dtengine::tuned {

std::optional<at::Tensor> means_of_small_maps(const at::Tensor& input) {
  constexpr int64_t kMaxPixels = 256;  // Few enough terms to add up in turn.
  if (at::GradMode::is_enabled() || !suits_tuned_kernels(input) || !is_cpu_float(input) || input.dim() != 4 ||
      !input.is_contiguous(at::MemoryFormat::ChannelsLast) || input.size(2) * input.size(3) > kMaxPixels)
    return std::nullopt;
  const kernels::ImagesAt<float*> maps = images_of(input).as<float>();
  const int64_t pixels = maps.height * maps.width;
  const int64_t channels = maps.channels;
  at::Tensor means = new_images({maps.count, channels, 1, 1}, input);
  auto* const all_means = means.data_ptr<float>();
  at::parallel_for(0, maps.count, 1, [=](int64_t begin, int64_t end) {
    for (int64_t image = begin; image < end; ++image) {
      float* const sums = all_means + (image * channels);
      std::fill_n(sums, channels, 0.0F);
      for (int64_t pixel = image * pixels; pixel < (image + 1) * pixels; ++pixel)
        std::transform(sums, sums + channels, maps.pixel(pixel), sums, std::plus());
      for (float& sum : std::span(sums, channels)) sum /= static_cast<float>(pixels);
    }
  });
  return means;
}

}  // namespace dtengine::tuned
