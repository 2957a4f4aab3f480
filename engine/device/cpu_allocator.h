#pragma once

namespace dtengine {

/// From now on, large CPU tensors come from an Arena. Does nothing in a sanitized build, where reuse would
/// hide the very faults that it looks for.
void install_caching_cpu_allocator();

}  // namespace dtengine
