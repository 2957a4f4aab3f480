// Capture and replay. An operation runs during a capture too, for its results' shapes, and is then undone.
#pragma once

#include <ATen/core/Tensor.h>

#include <functional>

namespace dtengine::mock {

bool is_capturing();
/// Before an operation writes to this CPU alias. Outside a capture, both do nothing.
void save_for_undo(const at::Tensor& alias);
void add_to_graph(std::function<void()> operation);

}  // namespace dtengine::mock
