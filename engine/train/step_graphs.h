#pragma once

#include <functional>
#include <map>
#include <optional>

#include "engine/distributed/process_group.h"
#include "engine/model/builder.h"

namespace dtengine {

/// Whole training steps as CUDA graphs, one for each set of shapes.
///
/// A step with new shapes runs as it is, which lets cuDNN and the model set themselves up. The next with
/// those shapes is captured, and from then on they are replayed. All three give the same bits.
class StepGraphs {
 public:
  /// Queues a step on a batch's micro-batches, and gives the numbers to report.
  using Step = std::function<at::Tensor(const std::vector<Batch>&)>;

  /// `hosts` are all ranks, on the CPU.
  StepGraphs(const Network& network, ProcessGroup hosts, Step step)
      : network_(network), hosts_(std::move(hosts)), step_(std::move(step)) {}

  /// The result holds until the next call.
  at::Tensor run(std::vector<Batch> micro_batches);

 private:
  struct Graph {
    std::vector<Batch> inputs;
    at::Tensor numbers;
    std::function<void()> replay;
  };

  void capture(Graph& graph, const std::vector<Batch>& micro_batches) const;

  const Network& network_;
  ProcessGroup hosts_;
  Step step_;
  std::map<size_t, int> sightings_;  ///< By a hash of the shapes, since there may be millions.
  std::map<std::string, Graph> graphs_;
};

}  // namespace dtengine
