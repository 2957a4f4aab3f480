// A stage through which each sample takes its own way.
//
// A sample holds one unit of attention, at first on the input. Nodes are visited in order. One that has
// attention runs on the sum of its active inputs, each times its source's attention, and then splits its own
// among its successors by learnt scores. After that only the `top_k` nodes with the most pending attention
// keep any, and the edges into the others stop being active.
#pragma once

#include "graph.h"
#include "node.h"

namespace zoo {

struct RoutingOptions {
  int top_k = 5;
  double threshold = 0;
  int embedding = 8;

  void declare(dtengine::Schema& schema);
};

class RoutedStage : public torch::nn::Module {
 public:
  /// Sinks have `shape`; other nodes keep its input's width.
  RoutedStage(Graph graph, const NodeShape& shape, const dtengine::NormOptions& norm,
              const RoutingOptions& routing);

  at::Tensor forward(const at::Tensor& input);

  /// The running share of samples that reach each node, the input and the output included.
  const at::Tensor& usage() const { return usage_; }

 private:
  struct Flow;

  /// For the samples `rows`, in that order.
  at::Tensor gather_inputs(int node, const std::vector<int64_t>& rows, const Flow& flow) const;
  /// [samples, successors], each row summing to 1. `share` is the part of the batch that they are.
  at::Tensor split(int node, const at::Tensor& output, double share);
  void pass_on(int node, const std::vector<int64_t>& rows, const at::Tensor& output, Flow& flow);

  Graph graph_;
  RoutingOptions routing_;
  std::vector<std::shared_ptr<Node>> nodes_;
  std::shared_ptr<Node> scorer_;
  at::Tensor embeddings_;
  /// These four have one value for each edge.
  at::Tensor score_scale_;
  at::Tensor score_shift_;
  at::Tensor score_mean_;
  at::Tensor score_variance_;
  at::Tensor usage_;
};

}  // namespace zoo
