#pragma once

namespace dtengine::mock {

/// Gives the mock every operator that the CPU has, the SDK's too.
void register_kernels();

}  // namespace dtengine::mock
