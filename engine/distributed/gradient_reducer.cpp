// c10d::Reducer's constructor changes between releases of LibTorch, so only this file knows it.
#include "engine/distributed/gradient_reducer.h"

#include <torch/csrc/autograd/autograd.h>
#include <algorithm>
#include <torch/csrc/distributed/c10d/logger.hpp>
#include <torch/csrc/distributed/c10d/reducer.hpp>

namespace dtengine {
namespace {

/// The default would average. Each rank's loss already has its share of the batch as a weight.
class SumHook final : public c10d::CppCommHookInterface<Group> {
 public:
  using CppCommHookInterface::CppCommHookInterface;

  c10::intrusive_ptr<c10::ivalue::Future> runHook(c10d::GradBucket& bucket) override {
    return state_.start_sum(bucket.getBufferRef(), "sum of gradients");
  }
};

/// Last layers first, as their gradients arrive. Buckets are never rebuilt from the order seen in the first
/// step, since another layout adds in another order, and a resumed run would then differ.
std::vector<std::vector<size_t>> assign_buckets(const std::vector<at::Tensor>& parameters) {
  auto buckets = std::get<0>(c10d::compute_bucket_assignment_by_size(
      parameters, {c10d::kDefaultFirstBucketBytes, c10d::kDefaultBucketBytesCap}));
  std::ranges::reverse(buckets);
  return buckets;
}

}  // namespace

GradientReducer::GradientReducer(const Group& group, std::vector<at::Tensor> parameters, bool is_late)
    : parameters_(std::move(parameters)), is_late_(is_late) {
  if (!group.is_connected()) return;
  // Unused parameters are always looked for. It costs little, and a model that skips one would otherwise
  // hang.
  reducer_ = std::make_shared<c10d::Reducer>(
      parameters_, assign_buckets(parameters_), group.processes(), std::vector<bool>(parameters_.size()),
      c10d::kDefaultBucketBytesCap, /*find_unused_parameters=*/true, /*gradient_as_bucket_view=*/true,
      std::unordered_map<size_t, std::string>(), c10d::kDefaultFirstBucketBytes,
      /*skip_all_reduce_unused_params=*/false,
      /*use_python_reducer=*/false, std::vector<int64_t>());
  reducer_->register_comm_hook(std::make_unique<SumHook>(group));
  // Without one, the reducer crashes as soon as a step uses other parameters than the step before.
  logger_ = std::make_shared<c10d::Logger>(reducer_);
  reducer_->set_logger(logger_);
}

GradientReducer::~GradientReducer() = default;

void GradientReducer::backward(const at::Tensor& loss, bool is_last) const {
  // A rank with nothing to learn from still has to take part.
  const at::Tensor root = loss.requires_grad() ? loss : loss + (parameters_.front().sum() * 0);
  if (reducer_ && is_last && !is_late_) return sum_during_backward({root}, {});
  root.backward();
  if (!reducer_ || !is_last) return;

  // The reducer is driven by autograd, so it gets a second pass that adds zero to each gradient.
  std::vector<at::Tensor> used;
  std::vector<at::Tensor> zeros;
  const at::Tensor zero = parameters_.front().new_zeros({});
  for (const at::Tensor& parameter : parameters_) {
    if (!parameter.grad().defined()) continue;
    used.push_back(parameter.alias());
    zeros.push_back(zero.expand_as(parameter));
  }
  sum_during_backward(used, zeros);
}

void GradientReducer::sum_during_backward(const std::vector<at::Tensor>& roots,
                                          const std::vector<at::Tensor>& gradients) const {
  reducer_->prepare_for_forward();
  reducer_->prepare_for_backward(roots);
  torch::autograd::backward(roots, gradients);
}

}  // namespace dtengine
