#include <torch/torch.h>

#include "dtengine/backbone.h"
#include "engine/model/weights.h"
#include "tests/support/helpers.h"

namespace dtengine::test {
namespace {

using Edge = std::pair<int, int>;

/// The inner edges of one stage, from a line of the model's structure.
std::set<Edge> edges_of(const Model& model, int stage) {
  std::istringstream lines(model.structure());
  std::string line;
  for (int i = 0; i <= stage; ++i) std::getline(lines, line);
  std::istringstream words(line.substr(line.find(':') + 1));
  std::set<Edge> edges;
  char dash = 0;
  for (Edge edge; words >> edge.first >> dash >> edge.second;) edges.insert(edge);
  return edges;
}

/// The first routed stage, one sample at a time, with maps and no indexing. Its norms are group norms, or the
/// samples would depend on each other.
class PlainRouting {
 public:
  PlainRouting(const Model& model, int nodes, size_t top_k, double threshold)
      : edges_(edges_of(model, 0)), output_(nodes + 1), top_k_(top_k), threshold_(threshold) {
    for (const auto& [name, tensor] : weights_of(model)) {
      if (name.starts_with("stages.0."))
        weights[name.substr(9)] = tensor.detach().clone().requires_grad_(tensor.requires_grad());
    }
    for (int node = 1; node <= nodes; ++node) {
      if (std::ranges::count(edges_, node, &Edge::second) == 0) edges_.emplace(0, node);
      if (successors(node).empty()) edges_.emplace(node, output_);
    }
  }

  at::Tensor forward(const at::Tensor& input, bool is_training) {
    std::vector<Walk> walks;
    for (const at::Tensor& sample : input.split(1))
      walks.push_back({.pending = {{0, at::ones({}, at::kDouble)}}, .inputs = {{0, sample}}});
    for (int node = 0; node < output_; ++node) visit(node, walks, is_training);
    if (is_training) weights["node_running_usage"][output_].mul_(0.9).add_(0.1);
    std::vector<at::Tensor> outputs;
    outputs.reserve(walks.size());
    for (Walk& walk : walks) outputs.push_back(walk.inputs.at(output_));
    return at::cat(outputs) / std::ranges::count(edges_, output_, &Edge::second);
  }

  NamedTensors weights;
  int skips = 0;

 private:
  /// By node: its attention, and the sum over its active edges.
  struct Walk {
    std::map<int, at::Tensor> pending;
    std::map<int, at::Tensor> inputs;
  };

  std::vector<int> successors(int node) const {
    std::vector<int> found;
    for (const auto& [from, to] : edges_) {
      if (from == node) found.push_back(to);
    }
    return found;
  }

  at::Tensor pointwise(const std::string& name, const at::Tensor& x) {
    return at::group_norm(at::conv2d(x, weights[name + ".pointwise.weight"]), 2, weights[name + ".bn.weight"],
                          weights[name + ".bn.bias"]);
  }

  at::Tensor run(int node, const at::Tensor& x) {
    if (node == 0) return x;
    const std::string name = concat("nodes.", node);
    const int64_t stride = edges_.contains({node, output_}) ? 2 : 1;
    return pointwise(name, at::conv2d(x.relu(), weights[name + ".depthwise.weight"], {}, stride,
                                      at::IntArrayRef{1, 1}, 1, x.size(1)));
  }

  void visit(int node, std::vector<Walk>& walks, bool is_training) {
    std::vector<Walk*> here;
    for (Walk& walk : walks) {
      if (walk.pending.contains(node)) here.push_back(&walk);
    }
    skips += static_cast<int>(walks.size() - here.size());
    const double share = static_cast<double>(here.size()) / static_cast<double>(walks.size());
    if (is_training) weights["node_running_usage"][node].mul_(0.9).add_(0.1 * share);
    if (here.empty()) return;

    const std::vector<int> next = successors(node);
    std::vector<at::Tensor> outputs;
    std::vector<at::Tensor> scores;
    for (Walk* walk : here) {
      outputs.push_back(run(node, walk->inputs.at(node)));
      if (next.size() > 1)
        scores.push_back(weights["embeddings"]
                             .index({at::tensor(next)})
                             .mv(pointwise("scorer", outputs.back().detach().relu()).relu().mean({0, 2, 3})));
    }
    const auto of_edges = [&](const char* name) {
      return weights[name].narrow(0, std::distance(edges_.begin(), edges_.find({node, next[0]})),
                                  std::ssize(next));
    };
    if (is_training && next.size() > 1) {
      const at::Tensor all = at::stack(scores).detach();
      of_edges("nn_running_var")
          .mul_(1 - (0.1 * share))
          .add_((all - of_edges("nn_running_mean")).square().mean(0), 0.1 * share);
      of_edges("nn_running_mean").mul_(1 - (0.1 * share)).add_(all.mean(0), 0.1 * share);
    }
    for (size_t i = 0; i < here.size(); ++i) {
      const at::Tensor split = next.size() == 1
                                   ? at::ones({1}, at::kDouble)
                                   : ((of_edges("nn_gamma") * (scores[i] - of_edges("nn_running_mean")) /
                                       (of_edges("nn_running_var") + 1e-5).sqrt()) +
                                      of_edges("nn_beta"))
                                         .softmax(0);
      pass_on(*here[i], node, outputs[i], split);
    }
  }

  void pass_on(Walk& walk, int node, const at::Tensor& output, const at::Tensor& split) const {
    const at::Tensor attention = walk.pending.extract(node).mapped();
    const auto add = [](at::Tensor& sum, const at::Tensor& term) { sum = sum.defined() ? sum + term : term; };
    int64_t k = 0;
    for (const int next : successors(node)) {
      add(walk.pending[next], attention * split[k++]);
      add(walk.inputs[next], attention * output);
    }
    std::multimap<double, int, std::greater<>> ranking;
    for (const auto& [holder, amount] : walk.pending) ranking.emplace(amount.item<double>(), holder);
    double total = 0;
    size_t place = 0;
    for (const auto& [amount, holder] : ranking) {
      ++place;
      if (place == 1 || (place <= top_k_ && amount > threshold_)) {
        total += amount;
      } else {
        walk.pending.erase(holder);
        walk.inputs.erase(holder);
      }
    }
    for (auto& [holder, amount] : walk.pending) amount = amount / total;
  }

  std::set<Edge> edges_;
  int output_;
  size_t top_k_;
  double threshold_;
};

TEST(RandWire, RoutingAgreesWithAPlainWalkOfEachSample) {
  for (const auto& [graph, top_k, threshold] : {std::tuple("ws", 3, 0.0), {"ba", 2, 0.0}, {"er", 5, 0.15}}) {
    torch::manual_seed(0);
    const auto model = new_model(
        concat("{name: randwire, routed: true, width: 4, nodes: 12, norm: group, norm_groups: 2, graph: ",
               graph, ", routing: {top_k: ", top_k, ", threshold: ", threshold, "}}"),
        3);
    model->to(at::kDouble);
    for (const auto& item : model->named_parameters()) {
      if (item.key().ends_with("embeddings") || item.key().ends_with("nn_beta"))
        item.value().detach().normal_(0, 2);
    }
    PlainRouting plain(*model, 12, top_k, threshold);
    for (const bool is_training : {true, true, false}) {
      model->train(is_training);
      const std::vector<at::Tensor> maps = dynamic_cast<BackboneModel&>(*model).forward_intermediates(
          at::randn({7, 3, 40, 40}, at::kDouble), 3);
      const at::Tensor expected = plain.forward(maps[1].detach(), is_training);
      ASSERT_LT(relative_error(maps[2], expected), 1e-10) << graph;
      const at::Tensor direction = at::randn_like(expected);
      maps[2].backward(direction);
      expected.backward(direction);
    }
    EXPECT_GT(plain.skips, 20) << graph;
    for (const auto& [name, expected] : plain.weights) {
      const at::Tensor own = weights_of(*model).at("stages.0." + name);
      EXPECT_LT(relative_error(own, expected), 1e-10) << graph << ": " << name;
      if (expected.grad().defined()) {
        EXPECT_LT(relative_error(own.grad(), expected.grad()), 1e-8) << graph << ": " << name;
      }
    }
  }
}

TEST(RandWire, ANodeThatNoSampleReachesDoesNotRun) {
  const auto model = new_model("{name: randwire, routed: true, width: 4, nodes: 16, routing: {top_k: 1}}", 3);
  model->predict({.pixels = at::randn({1, 3, 16, 16})}).logits.sum().backward();
  const NamedTensors weights = weights_of(*model);
  const at::Tensor usage = model->summaries().at("node_usage.0");
  EXPECT_LT(usage.count_nonzero().item<int>(), 12);
  for (int node = 1; node <= 16; ++node)
    EXPECT_EQ(weights.at(concat("stages.0.nodes.", node, ".pointwise.weight")).grad().defined(),
              usage[node].item<double>() > 0)
        << node;
}

TEST(RandWire, GraphsHaveTheEdgesThatTheirRulesGive) {
  const auto edges = [](const std::string& options, int stage = 0) {
    return edges_of(*new_model("{name: randwire, width: 2, " + options + "}", 2), stage);
  };
  EXPECT_EQ(edges("graph: ws").size(), 64);
  EXPECT_EQ(edges("graph: ws, regime: regular").size(), 32);
  EXPECT_EQ(edges("graph: ba").size(), 5 * 27);
  EXPECT_NEAR(edges("graph: er").size(), 0.2 * 32 * 31 / 2, 30);
  for (const auto& [from, to] : edges("probability: 0, degree: 2"))
    EXPECT_TRUE(to - from == 1 || to - from == 31);
  EXPECT_NE(edges("graph: ws"), edges("graph: ws", 1));
  EXPECT_NE(edges("graph: ws"), edges("graph_seed: 1"));
  EXPECT_THAT(refusal([&] { edges("graph: er, probability: 0.001"); }), testing::HasSubstr("was connected"));
}

TEST(RandWire, ASavedGraphBeatsTheSeedAndADamagedOneIsRefused) {
  const auto component = from_yaml<Component<Model>>("{name: randwire, width: 2, nodes: 8}");
  const std::string saved = new_model("{name: randwire, width: 2, nodes: 8, graph_seed: 5}", 2)->structure();
  EXPECT_EQ(component.build({.num_classes = 2, .structure = saved}).object()->structure(), saved);
  EXPECT_THAT(refusal([&] { component.build({.num_classes = 2, .structure = "8: 1-2 5-9"}); }),
              testing::HasSubstr("damaged"));
}

}  // namespace
}  // namespace dtengine::test
