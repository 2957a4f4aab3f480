#pragma once

#include <memory>
#include <vector>

#include "engine/distributed/group.h"

namespace c10d {
class Logger;
class Reducer;
}  // namespace c10d

namespace dtengine {

/// Sums gradients over ranks, a bucket at a time while the backward pass is still running.
class GradientReducer {
 public:
  /// Does nothing if `group` is this process alone. If it `is_late`, it starts when the backward pass has
  /// ended.
  GradientReducer(const Group& group, std::vector<at::Tensor> parameters, bool is_late);
  ~GradientReducer();

  /// Adds the gradient of `loss`. If it is the step's last, every parameter then has the sum over all ranks
  /// and passes, or no gradient if no rank used it.
  void backward(const at::Tensor& loss, bool is_last) const;

 private:
  void sum_during_backward(const std::vector<at::Tensor>& roots,
                           const std::vector<at::Tensor>& gradients) const;

  std::vector<at::Tensor> parameters_;
  bool is_late_;
  std::shared_ptr<c10d::Reducer> reducer_;
  std::shared_ptr<c10d::Logger> logger_;
};

}  // namespace dtengine
