#include "engine/distributed/gradient_reducer.h"

#include <torch/csrc/autograd/function_hook.h>
#include <torch/csrc/autograd/variable.h>

#include <algorithm>
#include <torch/csrc/distributed/c10d/reducer.hpp>

#include "dtengine/error.h"

namespace dtengine {
namespace {

struct GradientHook final : torch::autograd::PostAccumulateGradHook {
  explicit GradientHook(std::function<void()> action) : on_gradient(std::move(action)) {}
  void operator()(const at::Tensor& /*parameter*/) override { on_gradient(); }

  std::function<void()> on_gradient;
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

GradientReducer::GradientReducer(ProcessGroup ranks, ProcessGroup hosts, std::vector<at::Tensor> parameters,
                                 bool is_late)
    : ranks_(std::move(ranks)),
      hosts_(std::move(hosts)),
      parameters_(std::move(parameters)),
      is_late_(is_late) {
  if (!ranks_.is_connected()) return;
  for (const std::vector<size_t>& members : assign_buckets(parameters_)) {
    int64_t size = 0;
    for (const size_t i : members) size += parameters_[i].numel();
    Bucket& bucket = buckets_.emplace_back(
        Bucket{.members = members, .flat = parameters_[members.front()].new_empty({size})});
    int64_t start = 0;
    for (const size_t i : members) {
      bucket.views.push_back(bucket.flat.as_strided(parameters_[i].sizes(), parameters_[i].strides(), start));
      start += parameters_[i].numel();
      torch::autograd::impl::set_post_acc_grad_hooks(
          parameters_[i], std::make_unique<GradientHook>([this, i] { note_ready(i); }));
    }
  }
}

GradientReducer::~GradientReducer() {
  if (!ranks_.is_connected()) return;
  for (const at::Tensor& parameter : parameters_)
    torch::autograd::impl::set_post_acc_grad_hooks(parameter, nullptr);
}

void GradientReducer::backward(const at::Tensor& loss, bool is_last) {
  started_.clear();
  is_ready_.assign(is_last && !is_late_ ? parameters_.size() : 0, false);
  // A rank with nothing to learn from still has to take part.
  (loss.requires_grad() ? loss : loss + (parameters_.front().sum() * 0)).backward();
  if (!ranks_.is_connected() || !is_last) return;

  while (started_.size() < buckets_.size()) start_next_bucket();
  const at::Tensor is_used = at::empty({std::ssize(parameters_)}, at::kByte);
  const std::span flags(is_used.data_ptr<uint8_t>(), parameters_.size());
  std::ranges::transform(parameters_, flags.begin(),
                         [](const at::Tensor& each) { return each.grad().defined(); });
  hosts_.maximum(is_used, "sum of gradients");
  for (const auto& wait : started_) wait();
  for (const Bucket& bucket : buckets_) {
    for (size_t place = 0; place < bucket.members.size(); ++place) {
      const size_t i = bucket.members[place];
      if (flags[i] != 0) parameters_[i].mutable_grad() = bucket.views[place];
    }
  }
}

void GradientReducer::note_ready(size_t parameter) {
  const std::scoped_lock lock(mutex_);
  if (is_ready_.empty()) return;
  if (is_ready_[parameter])
    throw Error("a parameter got two gradients in one backward pass, as from a nested one");
  is_ready_[parameter] = true;
  while (
      started_.size() < buckets_.size() &&
      std::ranges::all_of(buckets_[started_.size()].members, [&](size_t i) -> bool { return is_ready_[i]; }))
    start_next_bucket();
}

void GradientReducer::start_next_bucket() {
  const at::NoGradGuard no_grad;
  const Bucket& bucket = buckets_[started_.size()];
  std::vector<at::Tensor> views;
  std::vector<at::Tensor> gradients;
  for (size_t place = 0; place < bucket.members.size(); ++place) {
    at::Tensor& gradient = parameters_[bucket.members[place]].mutable_grad();
    if (!gradient.defined()) continue;
    views.push_back(bucket.views[place]);
    gradients.push_back(std::exchange(gradient, bucket.views[place]));
  }
  if (views.size() < bucket.members.size()) bucket.flat.zero_();
  if (!views.empty()) at::_foreach_copy_(views, gradients);
  // Each rank's loss already has its share of the batch as a weight, so this is no mean.
  started_.push_back(ranks_.start_sum(bucket.flat, "sum of gradients"));
}

}  // namespace dtengine
