// The random graphs of Xie et al., 2019.
#pragma once

#include <string>
#include <utility>
#include <vector>

#include "dtengine/options.h"
#include "dtengine/random.h"

namespace zoo {

struct GraphOptions {
  std::string kind = "ws";
  int nodes = 32;
  std::optional<double> probability;
  std::optional<int> degree;
  int64_t seed = 1234;

  void declare(dtengine::Schema& schema);
};

/// Nodes 1 to N, between an input, 0, that feeds every source and an output, N + 1, that every sink feeds.
class Graph {
 public:
  struct Edge {
    int from = 0;
    int to = 0;

    auto operator<=>(const Edge&) const = default;  // NOLINT(modernize-use-nullptr): a false finding.
  };

  /// A connected one. Throws InputError if the options hardly ever give that.
  static Graph random(const GraphOptions& options, int nodes, dtengine::Rng rng);
  /// Reads what `text` wrote. Throws InputError.
  static Graph from_text(const std::string& text);
  /// "N: 1-2 1-5 ...", without the input's and the output's edges.
  std::string text() const;

  int nodes() const { return nodes_; }
  int output() const { return nodes_ + 1; }
  /// All of them, in order, so those that leave a node are consecutive.
  const std::vector<Edge>& edges() const { return edges_; }
  /// Both give indices into `edges`.
  const std::vector<int>& edges_into(int node) const { return into_.at(node); }
  const std::vector<int>& edges_from(int node) const { return from_.at(node); }

  bool is_source(int node) const { return edges_[edges_into(node).front()].from == 0; }
  bool is_sink(int node) const { return edges_[edges_from(node).front()].to == output(); }

 private:
  Graph(int nodes, std::vector<Edge> inner_edges);

  int nodes_;
  std::vector<Edge> edges_;
  std::vector<std::vector<int>> into_;
  std::vector<std::vector<int>> from_;
};

}  // namespace zoo
