#include <numbers>

#include "engine/onnx/rules/rules.h"

namespace dtengine::to_onnx {
namespace {

/// In the order in which runtimes know it, and fuse it.
Wires gelu(Operation& op) {
  const Wire x = op.input("self");
  Wire curve;
  if (op.value("approximate").toStringRef() == "tanh") {
    const Wire cube = op.node("Pow", {x, op.number(3)});
    const Wire inner = op.node("Add", {x, op.node("Mul", {cube, op.number(0.044715)})});
    curve = op.node("Tanh", {op.node("Mul", {inner, op.number(std::sqrt(2 / std::numbers::pi))})});
  } else {
    curve = op.node("Erf", {op.node("Div", {x, op.number(std::numbers::sqrt2)})});
  }
  return op.node("Mul", {op.node("Mul", {x, op.node("Add", {curve, op.number(1)})}), op.number(0.5)});
}

Wires prelu(Operation& op) {
  Integers shape(std::max<int64_t>(op.tensor("self").rank() - 1, 1), 1);
  shape.front() = -1;
  return op.node("PRelu", {op.input("self"), op.node("Reshape", {op.input("weight"), op.integers(shape)})});
}

Wires dropout(Operation& op) {
  const bool drops = op.real("p") > 0;
  if (op.flag("train") && drops) op.refuse("is random, also in evaluation");
  return op.input("input");
}

}  // namespace

void add_activation_rules(Rules& rules) {
  for (const auto& [name, type] : {std::pair("relu", "Relu"),
                                   {"sigmoid", "Sigmoid"},
                                   {"tanh", "Tanh"},
                                   {"hardswish", "HardSwish"},
                                   {"softplus", "Softplus"}})
    rules.add({name}, unary(type));
  rules.add({"relu6"},
            [](Operation& op) { return op.node("Clip", {op.input("self"), op.number(0), op.number(6)}); });
  rules.add({"hardtanh"}, [](Operation& op) {
    return op.node("Clip", {op.input("self"), op.input("min_val"), op.input("max_val")});
  });
  rules.add({"hardsigmoid"},
            [](Operation& op) { return op.node("HardSigmoid", {op.input("self")}, {{"alpha", 1.0 / 6}}); });
  rules.add({"leaky_relu"}, [](Operation& op) {
    return op.node("LeakyRelu", {op.input("self")}, {{"alpha", op.real("negative_slope")}});
  });
  rules.add({"elu"},
            [](Operation& op) { return op.node("Elu", {op.input("self")}, {{"alpha", op.real("alpha")}}); });
  rules.add({"silu"}, [](Operation& op) {
    return op.node("Mul", {op.input("self"), op.node("Sigmoid", {op.input("self")})});
  });
  rules.add({"mish"}, [](Operation& op) {
    return op.node("Mul", {op.input("self"), op.node("Tanh", unary("Softplus")(op))});
  });
  rules.add({"gelu"}, gelu);
  rules.add({"prelu"}, prelu);
  for (const auto& [name, type] : {std::pair("softmax", "Softmax"), {"log_softmax", "LogSoftmax"}})
    rules.add({name}, [own = type](Operation& op) {
      return op.node(own, {op.input("self")}, {{"axis", op.axis("dim")}});
    });
  rules.add({"dropout", "feature_dropout", "alpha_dropout"}, dropout);
}

}  // namespace dtengine::to_onnx
