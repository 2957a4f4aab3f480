#pragma once

#include <map>
#include <string>
#include <vector>

#include "engine/data/batch_job.h"
#include "engine/distributed/process_group.h"

namespace dtengine {

/// The message for each bad sample of a data set, by index.
using BadSamples = std::map<int64_t, std::string>;

/// Every rank's, on every rank. They must all call this.
BadSamples gather_bad_samples(const ProcessGroup& ranks, const std::vector<BadSample>& own);

/// How many may be bad, with `share` as data.skip_bad.
int64_t tolerated_bad_samples(const SampleSource& source, double share);

/// Throws an InputError that names those `found`, if with those `known` they are more than `share` of the
/// data.
void require_tolerable(const BadSamples& found, const BadSamples& known, const SampleSource& source,
                       double share);

}  // namespace dtengine
