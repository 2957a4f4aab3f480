#include "engine/export/int8/placement.h"

#include <algorithm>
#include <ranges>

namespace dtengine::int8 {
namespace {

bool is_layer(const GraphIndex& index, const Node& node) {
  if (!is_one_of(node, {"Conv", "Gemm", "MatMul"})) return false;
  const Wire& result = node.outputs.front();
  if (index.readers(result).empty() && !index.is_output(result)) return false;  // Only its shape is read.
  const at::Tensor weight = index.constant(node.inputs[1]);
  if (!weight.defined() || weight.numel() == 0) return false;
  if (node.type == "MatMul") return weight.dim() == 2;
  // The rule for a linear layer writes only this attribute, and other products have factors.
  if (node.type == "Gemm" && (node.attributes.size() != 1 || node.attributes.front().name != "transB"))
    return false;
  if (node.inputs.size() < 3) return true;
  const at::Tensor bias = index.constant(node.inputs[2]);
  return bias.defined() && bias.sizes() == at::IntArrayRef(weight.size(0));
}

/// For each node, the greatest number of selections on a path from the graph's input to it.
std::map<const Node*, int> selections_before(const Graph& graph) {
  std::map<const Node*, int> by_node;
  std::map<Wire, int> by_tensor;
  for (const Node& node : graph.nodes) {
    int& count = by_node[&node];
    for (const Wire& input : node.inputs) count = std::max(count, by_tensor[input]);
    const bool selects = is_one_of(node, {"TopK", "NonZero", "NonMaxSuppression", "ArgMax", "ArgMin"});
    for (const Wire& output : node.outputs) by_tensor[output] = count + (selects ? 1 : 0);
  }
  return by_node;
}

void find_ends(const GraphIndex& index, std::vector<Layer>& layers) {
  const std::map<const Node*, int> stages = selections_before(index.graph());
  std::map<int, std::set<Wire>> ends;
  std::set<const Node*> leading_to_layers;
  for (const Node& node : std::views::reverse(index.graph().nodes)) {
    const auto leads_to_layer = [&](const Wire& output) {
      return std::ranges::any_of(index.readers(output), [&](const Node* reader) {
        return stages.at(reader) == stages.at(&node) && leading_to_layers.contains(reader);
      });
    };
    if (std::ranges::any_of(node.outputs, leads_to_layer)) {
      leading_to_layers.insert(&node);
    } else if (is_layer(index, node)) {
      leading_to_layers.insert(&node);
      ends[stages.at(&node)].insert(index.result_of(node));
    }
  }
  for (Layer& layer : layers) layer.ends = ends.at(stages.at(layer.nodes.front()));
}

/// ONNX Runtime has an integer kernel for each of these, or runs it on the integers as they are.
bool can_join_layers(const Node& node) {
  return only_picks_values(node) || is_one_of(node, {"Add", "Mul", "Concat", "Sigmoid", "LeakyRelu",
                                                     "AveragePool", "GlobalAveragePool"});
}

/// The joining nodes that read only what quantized convolutions read or give, at most with an activation or a
/// resize in between. So a transformer's residual stream, whose outliers suit no 8 bits, stays in float.
std::vector<const Node*> joining_candidates(const GraphIndex& index, const std::set<const Node*>& layers) {
  std::set<Wire> near;
  for (const Node* node : layers) {
    if (node->type == "Conv") near.insert({node->inputs.front(), node->outputs.front()});
  }
  std::vector<const Node*> candidates;
  for (const Node& node : index.graph().nodes) {
    const bool joins = can_join_layers(node);
    if (!joins && !is_one_of(node, {"Relu", "Clip", "HardSwish", "HardSigmoid", "Resize", "ConvTranspose"}))
      continue;
    if (!std::ranges::all_of(activations_read_by(node),
                             [&](const Wire& each) { return near.contains(each); }))
      continue;
    near.insert(node.outputs.front());
    // A picking node keeps its input's range, which may not be that of a ReLU after it.
    const bool keeps_wrong_range = only_picks_values(node) && index.rectifier_after(node) != nullptr;
    if (joins && !keeps_wrong_range && !index.is_output(index.result_of(node))) candidates.push_back(&node);
  }
  return candidates;
}

}  // namespace

std::vector<Layer> layers_of(const GraphIndex& index) {
  std::vector<Layer> layers;
  std::map<Wire, size_t> by_weight;
  for (const Node& node : index.graph().nodes) {
    if (!is_layer(index, node)) continue;
    const Wire& weight = node.inputs[1];
    const auto [found, is_new] = by_weight.emplace(weight, layers.size());
    if (is_new) {
      layers.push_back(
          {.name = weight.substr(0, weight.rfind(".weight")), .weights = index.constant(weight).numel()});
    }
    layers[found->second].nodes.push_back(&node);
  }
  find_ends(index, layers);
  return layers;
}

Placement place(const GraphIndex& index, const std::vector<Layer>& layers) {
  Placement placement;
  std::set<Wire> read;
  const auto add = [&](const Node& node) {
    placement.nodes.insert(&node);
    for (const Wire& input : activations_read_by(node)) read.insert(input);
    if (gives_quantized_result(node)) placement.tensors.insert(index.result_of(node));
  };
  for (const Layer& layer : layers) {
    for (const Node* node : layer.nodes) add(*node);
  }
  const std::vector<const Node*> candidates = joining_candidates(index, placement.nodes);
  for (const Node* node : std::views::reverse(candidates)) {
    if (read.contains(index.result_of(*node))) add(*node);
  }
  placement.tensors.merge(read);
  return placement;
}

std::vector<Wire> activations_read_by(const Node& node) {
  return is_one_of(node, {"Add", "Mul", "Concat"}) ? node.inputs : std::vector{node.inputs.front()};
}

bool only_picks_values(const Node& node) {
  const auto is_nearest = [](const to_onnx::Attribute& attribute) {
    const auto* text = std::get_if<std::string>(&attribute.value);
    return attribute.name == "mode" && text != nullptr && *text == "nearest";
  };
  return node.type == "MaxPool" ||
         (node.type == "Resize" && std::ranges::any_of(node.attributes, is_nearest));
}

}  // namespace dtengine::int8
