#include "engine/data/collate.h"

#include <ATen/ATen.h>
#include <ATen/Parallel.h>

#include <cstring>

namespace dtengine {
namespace {

Size padded_size(const std::vector<Size>& sizes, int divisor) {
  Size largest;
  for (const Size& size : sizes) {
    largest = {.height = std::max(largest.height, size.height), .width = std::max(largest.width, size.width)};
  }
  const auto round_up = [&](int side) { return static_cast<int>(at::divup(side, divisor) * divisor); };
  return {.height = round_up(largest.height), .width = round_up(largest.width)};
}

Instances instances_of(const std::vector<Object>& objects) {
  std::vector<float> corners;
  std::vector<int64_t> labels;
  for (const Object& object : objects) {
    corners.insert(corners.end(), {object.left, object.top, object.right, object.bottom});
    labels.push_back(object.label);
  }
  return {.boxes = at::tensor(corners).view({std::ssize(objects), 4}), .labels = at::tensor(labels)};
}

}  // namespace

Batch collate(const SampleSource& source, const std::vector<Sample>& samples,
              const std::vector<int64_t>& indices, std::optional<int> size_divisor, bool pinned) {
  Batch batch{.indices = indices};
  std::vector<Size>& sizes = batch.images.sizes;
  std::vector<int64_t> labels;
  for (size_t i = 0; i < samples.size(); ++i) {
    sizes.push_back(samples[i].image.size());
    if (!size_divisor && sizes[i] != sizes[0]) {
      throw InputError(concat("images in a batch must have one size, but ", source.name_of(indices[0]),
                              " is ", sizes[0].text(), " and ", source.name_of(indices[i]), " is ",
                              sizes[i].text(),
                              "; end the transforms with a crop, such as {name: center_crop, size: 224}"));
    }
    const Annotations& annotations = samples[i].annotations;
    if (annotations.label != kNoLabel) labels.push_back(annotations.label);
    if (source.info().has_objects) batch.instances.push_back(instances_of(annotations.objects));
  }
  if (labels.size() == samples.size()) batch.labels = at::tensor(labels);

  const Size size = padded_size(sizes, size_divisor.value_or(1));
  at::Tensor& pixels = batch.images.pixels;
  pixels = at::empty({batch.size(), size.height, size.width, source.info().channels},
                     at::dtype(at::kByte).pinned_memory(pinned));
  for (int64_t i = 0; i < batch.size(); ++i) {
    const Image& image = samples[i].image;
    uint8_t* to = pixels.data_ptr<uint8_t>() + (i * pixels.stride(0));
    if (image.size() != size) std::memset(to, 0, pixels.stride(0));
    for (int y = 0; y < image.size().height; ++y)
      std::memcpy(to + (y * pixels.stride(1)), image.row(y), image.row_bytes());
  }
  if (pinned) {
    for (at::Tensor* tensor : tensors_in(batch)) *tensor = tensor->pin_memory();
  }
  return batch;
}

std::vector<at::Tensor*> tensors_in(Batch& batch) {
  std::vector<at::Tensor*> tensors = {&batch.images.pixels, &batch.labels};
  for (Instances& instances : batch.instances)
    tensors.insert(tensors.end(), {&instances.boxes, &instances.labels});
  std::erase_if(tensors, [](const at::Tensor* tensor) { return !tensor->defined(); });
  return tensors;
}

}  // namespace dtengine
