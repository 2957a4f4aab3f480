#pragma once

#include <string>
#include <utility>
#include <vector>

namespace dtengine {

/// Of dtengine, its SDK's ABI, LibTorch, CUDA and NCCL, and the instruction set in use: each with its name.
std::vector<std::pair<std::string, std::string>> versions();

}  // namespace dtengine
