#include "engine/data/normalizer.h"

#include <ATen/ATen.h>

namespace dtengine {
namespace {

at::Tensor per_channel(const std::vector<double>& numbers, const char* name, int channels) {
  if (numbers.size() != 1 && std::ssize(numbers) != channels) {
    throw InputError(concat("'", name, "' has ", numbers.size(), " numbers, but the images have ", channels,
                            channels == 1 ? " channel" : " channels",
                            "; give one number, or one for each channel"));
  }
  return at::tensor(numbers).expand({channels});
}

}  // namespace

Normalizer::Normalizer(const NormalizeOptions& options, int channels, at::Device device,
                       at::MemoryFormat layout)
    : layout_(layout) {
  const at::Tensor mean = per_channel(options.mean, "mean", channels);
  const at::Tensor deviation = per_channel(options.std, "std", channels);
  scale_ = (deviation * 255).reciprocal().to(device, at::kFloat);
  shift_ = (-mean / deviation).to(device, at::kFloat);
}

Batch Normalizer::operator()(Batch batch) const {
  const auto move = [this](at::Tensor& tensor) {
    if (tensor.defined()) tensor = tensor.to(scale_.device(), /*non_blocking=*/true);
  };
  at::Tensor& pixels = batch.images.pixels;
  move(pixels);
  move(batch.labels);
  for (Instances& instances : batch.instances) {
    move(instances.boxes);
    move(instances.labels);
  }

  pixels = pixels.to(at::kFloat);
  // Over whole rows: with only three channels innermost, ATen's loop would not be vectorised.
  const int64_t width = pixels.size(2);
  at::Tensor rows = pixels.flatten(2);
  at::addcmul_out(rows, shift_.repeat(width), rows, scale_.repeat(width));

  for (int64_t i = 0; i < batch.size(); ++i) {  // Padding is zero after normalisation, as in torchvision.
    const Size size = batch.images.sizes[i];
    if (size.height < pixels.size(1)) pixels[i].slice(0, size.height).zero_();
    if (size.width < width) pixels[i].slice(1, size.width).zero_();
  }
  pixels = pixels.permute({0, 3, 1, 2}).contiguous(layout_);
  return batch;
}

}  // namespace dtengine
