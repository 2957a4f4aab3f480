// Which images a run has been trained on. When files are added to a data set that is divided, some of those
// come to lie on the side of validation.
#pragma once

#include "engine/data/sample_source.h"
#include "engine/runlog/run_folder.h"

namespace dtengine {

/// Adds those of `train` to the folder's record.
void record_trained_samples(const RunFolder& folder, const SampleSource& train);

/// The samples of `val` that are not in it. A file is known wherever it is moved; a copy, only by its name
/// and size, and so only if `val` `is_from_same_data`.
std::vector<int64_t> untrained_samples(const RunFolder& folder, const SampleSource& val,
                                       bool is_from_same_data);

}  // namespace dtengine
