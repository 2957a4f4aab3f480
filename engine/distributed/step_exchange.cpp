#include "engine/distributed/step_exchange.h"

#include <algorithm>
#include <map>

#include "dtengine/error.h"
#include "dtengine/text.h"
#include "engine/util/flat_tensors.h"
#include "engine/util/name_pattern.h"

namespace dtengine {

StepExchange::StepExchange(ProcessGroup group, const torch::nn::Module& model,
                           std::vector<std::string> averaged)
    : group_(std::move(group)), model_(model), averaged_(std::move(averaged)) {
  const auto buffers = model.named_buffers().items();
  for (const std::string& pattern : averaged_) {
    if (std::ranges::none_of(buffers, [&](const auto& item) {
          return item.value().is_floating_point() && name_matches(pattern, item.key());
        })) {
      throw InputError(concat("the model asks for the buffers '", pattern,
                              "' to be averaged, but has no floating-point ones of that name"));
    }
  }
}

at::Tensor StepExchange::operator()(const at::Tensor& numbers, double share) const {
  if (!group_.is_connected()) return numbers;
  const at::NoGradGuard no_grad;
  std::map<std::pair<bool, at::ScalarType>, std::vector<at::Tensor>> kinds;
  for (const auto& item : model_.named_buffers()) {
    const at::Tensor& buffer = item.value();
    if (!buffer.defined() || buffer.numel() == 0) continue;
    kinds[{buffer.is_floating_point() && any_matches(averaged_, item.key()), buffer.scalar_type()}].push_back(
        buffer);
  }

  std::vector<at::Tensor> parts = {numbers};
  for (const auto& [kind, buffers] : kinds) {
    const at::Tensor flat = flatten(buffers).to(at::kDouble);
    parts.push_back(kind.first ? flat * share : group_.rank() == 0 ? flat : at::zeros_like(flat));
  }
  const at::Tensor packed = at::cat(parts);
  group_.sum(packed, "sum of losses and buffers");

  parts = at::unflatten_dense_tensors(packed, parts);
  auto part = parts.begin();
  for (const auto& [kind, buffers] : kinds) unflatten(*++part, buffers);
  return parts.front();
}

void broadcast_weights(const ProcessGroup& group, const torch::nn::Module& model) {
  if (!group.is_connected()) return;
  const at::NoGradGuard no_grad;
  std::vector<at::Tensor> weights = model.parameters();
  std::ranges::copy(model.buffers(), std::back_inserter(weights));
  for (const auto& [type, tensors] : by_type(weights)) {
    const at::Tensor flat = flatten(tensors);
    group.broadcast(flat.view(at::kByte), "broadcast of the initial weights");
    unflatten(flat, tensors);
  }
}

}  // namespace dtengine
