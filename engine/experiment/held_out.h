// Keeps validation free of the images that the model has been trained on, or is about to be.
#pragma once

#include "engine/distributed/job.h"
#include "engine/experiment/data_set_up.h"
#include "engine/experiment/trained_samples.h"

namespace dtengine {

/// Takes such images out of `data.val`, and adds what cannot be mended that way to the config's problems.
/// Every rank must call this. Only rank 0 looks at the files, and only it gets the record, which includes
/// `data.train`.
TrainedSamples hold_out_validation(const Job& job, LoadedConfig& loaded, const Start& start,
                                   const Datasets& data);

}  // namespace dtengine
