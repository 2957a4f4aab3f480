#pragma once

#include "engine/data/order.h"

namespace dtengine {

/// A sheet of samples from all over the data set as training sees them, mixing included, with their labels.
Image preview_sheet(const SampleSource& source, const std::vector<std::string>& class_names, Rng rng);

}  // namespace dtengine
