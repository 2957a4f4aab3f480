#pragma once

#include <functional>

#include "dtengine/batch.h"

namespace dtengine {

/// Drawing a model's first weights takes longer than loading trained ones over them. This calls `build`,
/// which returns the model's weights, while `normal_` and `uniform_` give zeros on every thread.
///
/// False if the model must be built again with real draws: `build` has thrown, or has drawn anything but
/// those weights, such as a fixed random projection that no file holds.
bool builds_without_draws(const std::function<NamedTensors()>& build);

}  // namespace dtengine
