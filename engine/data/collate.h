#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "dtengine/batch.h"
#include "engine/data/sample_source.h"

namespace dtengine {

struct BatchLayout {
  /// Without one, the images must have one size.
  std::optional<int> size_divisor;
  bool pinned = false;  ///< For copying to a GPU without waiting.
  bool has_objects = false;
  bool has_masks = false;

  /// What an image takes up, padding included.
  Size padded(Size size) const;
  at::Tensor new_pixels(int64_t count, Size size, int channels) const;
};

/// A batch on the CPU whose pixels are still uint8, as [N, H, W, C], and which has no indices yet. It uses
/// `pixels` if that has the right shape, and does not copy images that are already in their place there.
/// Images of different sizes, where that is not allowed, are an InputError that names two of them.
Batch collate(std::vector<LoadedSample>& samples, const BatchLayout& layout,
              const std::function<std::string(size_t)>& name_of, at::Tensor pixels = {});

/// Every tensor that a batch has.
std::vector<at::Tensor*> tensors_in(Batch& batch);

}  // namespace dtengine
