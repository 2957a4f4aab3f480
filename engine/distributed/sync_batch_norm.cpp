#include "engine/distributed/sync_batch_norm.h"

#include <spdlog/spdlog.h>
#include <torch/nn/modules/batchnorm.h>

#include "dtengine/layers/norm.h"
#include "dtengine/text.h"
#include "engine/util/name_pattern.h"

namespace dtengine {

void synchronize_batch_norms(const torch::nn::Module& model, const Group& group,
                             const std::vector<std::string>& skippable) {
  namespace nn = torch::nn;
  int shared = 0;
  std::vector<std::string> local;
  std::vector<std::string> unreachable;
  for (const auto& item : model.named_modules("", /*include_self=*/false)) {
    nn::Module& module = *item.value();
    auto* norm = module.as<BatchNorm>();
    if (norm == nullptr) {
      if (module.as<nn::BatchNorm1d>() != nullptr || module.as<nn::BatchNorm2d>() != nullptr ||
          module.as<nn::BatchNorm3d>() != nullptr) {
        unreachable.push_back(item.key());
      }
    } else if (any_matches(skippable, item.key())) {
      local.push_back(item.key());
    } else {
      norm->share_statistics(
          [group, what = "statistics of " + item.key()](const at::Tensor& sums) { group.sum(sums, what); });
      ++shared;
    }
  }
  spdlog::info("SyncBN: {} norms take their statistics over {} ranks", shared, group.size());
  if (!local.empty()) spdlog::info("SyncBN: these stay local, as a rank may skip them: {}", join(local, 8));
  if (!unreachable.empty()) {
    spdlog::warn(
        "SyncBN cannot reach these torch::nn norms, which stay local; build them as dtengine::BatchNorm: {}",
        join(unreachable, 8));
  }
}

}  // namespace dtengine
