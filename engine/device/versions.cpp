#include "engine/device/versions.h"

#include "dtengine/plugin.h"
#include "dtengine/tuning.h"
#include "engine/cuda/cuda.h"

namespace dtengine {

std::vector<std::pair<std::string, std::string>> versions() {
  return {{"dtengine", DTENGINE_VERSION}, {"SDK ABI", DTENGINE_SDK_ABI},
          {"LibTorch", TORCH_VERSION},    {"CUDA", cuda::version()},
          {"NCCL", cuda::nccl_version()}, {"instruction set", kernel_instruction_set()}};
}

}  // namespace dtengine
