#pragma once

namespace dtengine {

/// From now on an allocation fails if the machine, or the container, could not back it with memory. Linux
/// would otherwise grant it, and kill the process once it is used.
void limit_memory_to_what_is_free();

}  // namespace dtengine
