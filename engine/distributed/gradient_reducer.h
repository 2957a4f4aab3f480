#pragma once

#include <functional>
#include <mutex>
#include <vector>

#include "engine/distributed/process_group.h"

namespace dtengine {

/// Sums gradients over ranks, a bucket at a time while the backward pass is still running.
///
/// Buckets start in one fixed order, and one with an unused parameter waits for the end of the pass. So,
/// unlike c10d::Reducer, it never searches the autograd graph or reads from the GPU, and a CUDA graph can
/// hold it.
class GradientReducer {
 public:
  /// Does nothing if `ranks` is this process alone. `hosts` are the same ranks, on the CPU. If it `is_late`,
  /// it starts when the backward pass has ended.
  GradientReducer(ProcessGroup ranks, ProcessGroup hosts, std::vector<at::Tensor> parameters, bool is_late);
  ~GradientReducer();
  GradientReducer(const GradientReducer&) = delete;
  GradientReducer& operator=(const GradientReducer&) = delete;

  /// Adds the gradient of `loss`. If it is the step's last, every parameter then has the sum over all ranks
  /// and passes, or no gradient if no rank used it.
  void backward(const at::Tensor& loss, bool is_last);

 private:
  struct Bucket {
    std::vector<size_t> members;
    at::Tensor flat;
    std::vector<at::Tensor> views;  ///< By member, each with its parameter's strides.
  };

  void note_ready(size_t parameter);
  void start_next_bucket();

  ProcessGroup ranks_;
  ProcessGroup hosts_;
  std::vector<at::Tensor> parameters_;
  bool is_late_;
  std::vector<Bucket> buckets_;

  std::mutex mutex_;            ///< Autograd has a thread for each device.
  std::vector<bool> is_ready_;  ///< By parameter. Empty unless buckets may start.
  std::vector<std::function<void()>> started_;
};

}  // namespace dtengine
