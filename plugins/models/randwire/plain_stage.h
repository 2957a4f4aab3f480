#pragma once

#include "graph.h"
#include "node.h"

namespace zoo {

/// Every node runs on every sample. Sources change the width and the stride; the output is the sinks' mean.
class PlainStage : public torch::nn::Module {
 public:
  PlainStage(Graph graph, const NodeShape& shape, const dtengine::NormOptions& norm, double drop_edge)
      : graph_(std::move(graph)), drop_edge_(drop_edge) {
    const NodeShape inner{.in_channels = shape.out_channels, .out_channels = shape.out_channels};
    for (int i = 1; i <= graph_.nodes(); ++i) {
      const auto node =
          dtengine::add_module(*this, dtengine::concat("nodes.", i),
                               std::make_shared<Node>(graph_.is_source(i) ? shape : inner, norm));
      nodes_.push_back(node);
      input_weights_.push_back(
          graph_.is_source(i)
              ? at::Tensor()
              : node->register_parameter("input_weights", at::zeros(std::ssize(graph_.edges_into(i)))));
    }
  }

  at::Tensor forward(const at::Tensor& input) {
    std::vector<at::Tensor> outputs = {input};
    for (int i = 1; i <= graph_.nodes(); ++i)
      outputs.push_back(nodes_[i - 1]->forward(graph_.is_source(i) ? input : weighted_inputs(i, outputs)));

    const std::vector<int>& last_edges = graph_.edges_into(graph_.output());
    at::Tensor sum;
    for (const int edge : last_edges) {
      const at::Tensor& sink = outputs[graph_.edges()[edge].from];
      sum = sum.defined() ? sum + sink : sink;
    }
    return sum / std::ssize(last_edges);
  }

 private:
  at::Tensor weighted_inputs(int node, const std::vector<at::Tensor>& outputs) const {
    const std::vector<int>& edges = graph_.edges_into(node);
    const int64_t count = std::ssize(edges);
    const bool drops =
        is_training() && count > 1 && drop_edge_ > 0 && at::rand({}).item<double>() < drop_edge_;
    const int64_t dropped = drops ? at::randint(count, {}).item<int64_t>() : -1;

    const at::Tensor weights = input_weights_[node - 1].sigmoid();
    at::Tensor sum;
    for (int64_t k = 0; k < count; ++k) {
      // Times zero, not left out: every rank must go back through the same norms.
      const at::Tensor weight = k == dropped ? weights[k] * 0 : weights[k];
      const at::Tensor& from = outputs[graph_.edges()[edges[k]].from];
      sum = sum.defined() ? at::addcmul(sum, from, weight.to(from.scalar_type())) : from * weight;
    }
    return sum;
  }

  Graph graph_;
  double drop_edge_;
  std::vector<std::shared_ptr<Node>> nodes_;
  std::vector<at::Tensor> input_weights_;  ///< Undefined for a source.
};

}  // namespace zoo
