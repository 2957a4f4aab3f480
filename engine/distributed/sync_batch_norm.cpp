#include "engine/distributed/sync_batch_norm.h"

#include <spdlog/spdlog.h>

#include "dtengine/layers/norm.h"
#include "dtengine/text.h"
#include "engine/util/name_pattern.h"

namespace dtengine {

int synchronize_batch_norms(const torch::nn::Module& model, const ProcessGroup& group,
                            const std::vector<std::string>& skippable) {
  int shared = 0;
  std::vector<std::string> local;
  for (const auto& item : model.named_modules("", /*include_self=*/false)) {
    auto* norm = item.value()->as<BatchNorm>();
    if (norm == nullptr || norm->statistics_are_fixed()) continue;
    if (any_matches(skippable, item.key())) {
      local.push_back(item.key());
    } else {
      norm->share_statistics(
          [group, what = "statistics of " + item.key()](const at::Tensor& sums) { group.sum(sums, what); });
      ++shared;
    }
  }
  if (shared > 0) spdlog::info("SyncBN: {} norms take their statistics over {} ranks", shared, group.size());
  if (!local.empty()) spdlog::info("SyncBN: these stay local, as a rank may skip them: {}", join(local, 8));
  return shared;
}

}  // namespace dtengine
