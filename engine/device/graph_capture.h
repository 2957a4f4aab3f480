#pragma once

#include <functional>

namespace dtengine {

/// `cuda::capture_graph`, but it throws an Error that names any operation which a replay could not
/// repeat.
std::function<void()> capture_replayable(const std::function<void()>& work);

}  // namespace dtengine
