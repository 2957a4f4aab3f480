// How the user's options for the training data reach the validation and the test data of a chosen config.
#pragma once

#include "tools/train/data_plan.h"

namespace dtengine {

/// The `overrides`, after those that give the validation data set of `config` the user's options for the
/// training data set. Options that differ between the two, such as their files, are not passed on.
std::vector<std::string> with_validation_overrides(const Value& config,
                                                   const std::vector<std::string>& overrides);

/// The overrides that make `dtengine eval` score the whole test split, quoted for a shell. `given` is the
/// tree of the request's overrides.
std::string overrides_for_test(const DataPlan& data, const Value& given);

}  // namespace dtengine
