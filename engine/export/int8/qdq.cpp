#include "engine/export/int8/qdq.h"

#include <ATen/ATen.h>

#include <cmath>

#include "engine/onnx/builder.h"

namespace dtengine::int8 {
namespace {

using to_onnx::Integers;

/// An activation's real values are `scale` * (level - `zero_point`).
struct Levels {
  float scale = 1;
  int zero_point = 0;

  static Levels over(ValueRange range) {
    constexpr float kMinScale = 1e-8F;  // For a tensor that was always zero.
    const float scale = std::max((range.high - range.low) / UINT8_MAX, kMinScale);
    return {.scale = scale, .zero_point = static_cast<int>(std::lround(-range.low / scale))};
  }
};

/// Without VNNI, x86 adds two products of a weight and an activation in 16 bits, with saturation. The sum
/// 2 * 255 * 64 just fits. A depthwise kernel has no such pairs.
int largest_weight_level(const Node& layer, const at::Tensor& weight) {
  const auto has_group_for_each_output = [&](const to_onnx::Attribute& attribute) {
    return attribute.name == "group" && std::get<int64_t>(attribute.value) == weight.size(0);
  };
  const bool is_depthwise = weight.size(0) > 1 && weight.size(1) == 1 &&
                            std::ranges::any_of(layer.attributes, has_group_for_each_output);
  return is_depthwise ? INT8_MAX : 64;
}

class QdqWriter {
 public:
  QdqWriter(const GraphIndex& index, const Placement& placement, const ValueRanges& ranges)
      : index_(index), placement_(placement), ranges_(ranges), draft_{.graph = index.graph()} {}

  Graph graph() {
    draft_.graph.nodes.clear();
    for (const Node& node : index_.graph().nodes) {
      if (placement_.nodes.contains(&node))
        add_quantized(node);
      else if (!absorbed_.contains(&node))
        add_float(node);
    }
    return draft_.finish();
  }

 private:
  struct Quantized {
    Levels levels;
    Wire integers;
    Wire dequantized;
  };

  Wire constant(const at::Tensor& values, const std::string& name) {
    return to_onnx::Builder(draft_).constant(values, name);
  }

  Wire add(const std::string& type, std::vector<Wire> inputs, const Wire& output,
           std::vector<to_onnx::Attribute> attributes = {}) {
    draft_.graph.nodes.push_back({.type = type,
                                  .inputs = std::move(inputs),
                                  .outputs = {output},
                                  .attributes = std::move(attributes)});
    return output;
  }

  /// Rounds `source`, which holds the float values of `tensor`, and names the rounded values `dequantized`.
  const Quantized& add_pair(const Wire& tensor, const Wire& source, Levels levels, const Wire& dequantized) {
    const Wire scale = constant(at::scalar_tensor(levels.scale, at::kFloat), tensor + ".scale");
    const Wire zero = constant(at::scalar_tensor(levels.zero_point, at::kByte), tensor + ".zero_point");
    const Wire integers = add("QuantizeLinear", {source, scale, zero}, tensor + ".uint8");
    add("DequantizeLinear", {integers, scale, zero}, dequantized);
    return quantized_[tensor] = {.levels = levels, .integers = integers, .dequantized = dequantized};
  }

  bool is_conv2d(const Node& node) const {
    const at::Tensor weight = node.type == "Conv" ? index_.constant(node.inputs[1]) : at::Tensor();
    return weight.defined() && weight.dim() == 4;
  }

  /// Gives the same values by way of channels-last order, which ONNX Runtime's integer convolutions read.
  /// That runtime transposes floats far more quickly than bytes, and a float convolution can write the order
  /// directly. The Flatten keeps the two transposes from being cancelled too early.
  Wire through_channels_last(const Wire& map) {
    const Wire turned = add("Transpose", {map}, map + ".channels_last", {{"perm", Integers{0, 2, 3, 1}}});
    const Wire shape = add("Shape", {turned}, map + ".shape");
    const Wire restored = add("Reshape", {add("Flatten", {turned}, map + ".flat"), shape}, map + ".restored");
    return add("Transpose", {restored}, map + ".channels_first", {{"perm", Integers{0, 3, 1, 2}}});
  }

  /// The float readers of a float node's result still get that result unrounded.
  const Quantized& quantized(const Wire& tensor, const Node& reader) {
    if (const auto found = quantized_.find(tensor); found != quantized_.end()) return found->second;
    const bool turns = float_maps_.contains(tensor) && is_conv2d(reader);
    const Wire source = turns ? through_channels_last(tensor) : tensor;
    return add_pair(tensor, source, Levels::over(ranges_.at(tensor)), tensor + ".rounded");
  }

  void add_quantized(const Node& original) {
    Node node = original;
    const Levels input_levels = quantized(node.inputs.front(), original).levels;
    for (size_t i = 0; i < activations_read_by(original).size(); ++i)
      node.inputs[i] = quantized(node.inputs[i], original).dequantized;
    if (is_one_of(node, {"Conv", "Gemm", "MatMul"})) quantize_weights(node, input_levels.scale);
    if (!gives_quantized_result(node)) {
      if (node.type == "MatMul") products_.insert(node.outputs.front());
      draft_.graph.nodes.push_back(std::move(node));
      return;
    }
    const Wire& result = index_.result_of(original);
    absorbed_.insert(index_.rectifier_after(original));
    const Wire unrounded = node.outputs.front() = result + ".unrounded";
    draft_.graph.nodes.push_back(std::move(node));
    const Levels levels = only_picks_values(original) ? input_levels : Levels::over(ranges_.at(result));
    const Wire& integers = add_pair(result, unrounded, levels, result).integers;
    integers_of_same_shape_[original.outputs.front()] = integers_of_same_shape_[result] = integers;
    dequantized_.insert(result);
  }

  void quantize_weights(Node& layer, float input_scale) {
    const Wire name = layer.inputs[1];
    const at::Tensor weight = index_.constant(name);
    const at::Tensor bias = layer.inputs.size() > 2 ? index_.constant(layer.inputs[2]) : at::Tensor();
    const int64_t axis = layer.type == "MatMul" ? 1 : 0;
    const at::Tensor rows = weight.transpose(0, axis).flatten(1);
    constexpr float kMinScale = 1e-12F;  // For a channel of zeros.
    at::Tensor scales = (rows.abs().amax(1) / largest_weight_level(layer, weight)).clamp_min(kMinScale);
    // A channel with tiny weights needs a coarser scale, or its bias would overflow the 32-bit sum.
    constexpr float kMaxBiasLevel = 1 << 30;
    if (bias.defined()) scales = at::maximum(scales, bias.abs() / (input_scale * kMaxBiasLevel));

    const at::Tensor levels = (rows / scales.unsqueeze(1)).round().to(at::kChar);
    const Wire& output = layer.outputs.front();
    layer.inputs[1] = add("DequantizeLinear",
                          {constant(levels.transpose(0, axis).reshape(weight.sizes()), name + ".int8"),
                           constant(scales, name + ".scale"),
                           constant(at::zeros(scales.sizes(), at::kChar), name + ".zero_point")},
                          output + ".weight", {{"axis", axis}});
    if (!bias.defined()) return;
    const at::Tensor bias_scales = scales * input_scale;
    layer.inputs[2] = add("DequantizeLinear",
                          {constant((bias / bias_scales).round().to(at::kInt), layer.inputs[2] + ".int32"),
                           constant(bias_scales, layer.inputs[2] + ".scale")},
                          output + ".bias", {{"axis", 0}});
  }

  void add_float(Node node) {
    const Wire first = node.inputs.empty() ? Wire() : node.inputs.front();
    if (node.type == "Shape" && integers_of_same_shape_.contains(first))
      node.inputs.front() = integers_of_same_shape_.at(first);
    // Where sizes are fixed, ONNX Runtime would join a MatMul and its Add into a Gemm in float.
    if (node.type == "Add" && products_.contains(first)) node.type = "Sum";
    const bool is_elementwise = is_one_of(node, {"Relu", "Clip", "HardSwish", "Mul", "Add"});
    if (is_conv2d(node) || (is_elementwise && float_maps_.contains(first)))
      float_maps_.insert(node.outputs.front());
    if (dequantized_.contains(first)) {
      // ONNX Runtime moves a DequantizeLinear past these nodes.
      if (is_one_of(node, {"MaxPool", "Reshape", "Transpose", "Squeeze", "Unsqueeze", "Slice", "Identity"}))
        dequantized_.insert(node.outputs.front());
      // It quantizes a float layer itself, and coarsely, if that stands right between a DequantizeLinear and
      // a QuantizeLinear. A Clip that clips nothing keeps the layer in float.
      if (is_one_of(node, {"Conv", "ConvTranspose", "Gemm"})) {
        const Wire lowest = constant(at::scalar_tensor(-FLT_MAX, at::kFloat), "float.lowest");
        node.inputs.front() = add("Clip", {first, lowest}, node.outputs.front() + ".input");
      }
    }
    draft_.graph.nodes.push_back(std::move(node));
  }

  const GraphIndex& index_;
  const Placement& placement_;
  const ValueRanges& ranges_;
  to_onnx::Draft draft_;
  std::map<Wire, Quantized> quantized_;
  std::map<Wire, Wire> integers_of_same_shape_;  ///< A shape needs no dequantized tensor.
  std::set<Wire> dequantized_;                   ///< What float nodes get from a DequantizeLinear.
  std::set<Wire> float_maps_;                    ///< Float convolutions' results, also activated or gated.
  std::set<Wire> products_;                      ///< The results of quantized MatMul nodes.
  std::set<const Node*> absorbed_;               ///< The activations whose work a range does.
};

}  // namespace

Graph qdq_graph(const GraphIndex& index, const Placement& placement, const ValueRanges& ranges) {
  return QdqWriter(index, placement, ranges).graph();
}

}  // namespace dtengine::int8
