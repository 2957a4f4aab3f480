#pragma once

#include <optional>
#include <vector>

#include "dtengine/batch.h"
#include "engine/data/sample_source.h"

namespace dtengine {

/// A batch on the CPU whose pixels are still uint8, as [N, H, W, C]. Without a `size_divisor`, images of
/// different sizes are an InputError that names two of them.
Batch collate(const SampleSource& source, const std::vector<Sample>& samples,
              const std::vector<int64_t>& indices, std::optional<int> size_divisor, bool pinned);

/// Every tensor that a batch has.
std::vector<at::Tensor*> tensors_in(Batch& batch);

}  // namespace dtengine
