#include "engine/data/normalizer.h"

#include <ATen/ATen.h>

#include "engine/data/collate.h"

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

Normalizer::Normalizer(const NormalizeOptions& options, int channels, const Device& device)
    : device_(device) {
  const at::Tensor mean = per_channel(options.mean, "mean", channels);
  const at::Tensor deviation = per_channel(options.std, "std", channels);
  scale_ = (deviation * 255).reciprocal().to(device.torch_device(), device.weight_type());
  shift_ = (-mean / deviation).to(device.torch_device(), device.weight_type());
}

Batch Normalizer::operator()(Batch batch) const {
  device_.upload(tensors_in(batch));
  at::Tensor& pixels = batch.images.pixels;
  pixels = pixels.to(device_.weight_type());
  // Over whole rows: with only three channels innermost, ATen's loop would not be vectorised.
  const int64_t width = pixels.size(2);
  at::Tensor rows = pixels.flatten(2);
  at::addcmul_out(rows, shift_.repeat(width), rows, scale_.repeat(width));

  for (int64_t i = 0; i < batch.size(); ++i) {  // Padding is zero after normalisation, as in torchvision.
    const Size size = batch.images.sizes[i];
    if (size.height < pixels.size(1)) pixels[i].slice(0, size.height).zero_();
    if (size.width < width) pixels[i].slice(1, size.width).zero_();
  }
  pixels = pixels.permute({0, 3, 1, 2}).contiguous(device_.layout());
  return batch;
}

}  // namespace dtengine
