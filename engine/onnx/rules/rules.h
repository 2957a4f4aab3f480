// For each operator, the ONNX nodes that compute the same.
#pragma once

#include "engine/onnx/operation.h"

namespace dtengine::to_onnx {

/// By names without "aten::". An operator that works in place has the rule of the one that does not.
class Rules {
 public:
  void add(std::initializer_list<const char*> names, const Rule& rule) {
    for (const char* name : names) rules_[name] = rule;
  }
  const Rule* find(const std::string& name) const {
    return rules_.contains(name) ? &rules_.at(name) : nullptr;
  }

 private:
  std::map<std::string, Rule> rules_;
};

void add_elementwise_rules(Rules& rules);
void add_activation_rules(Rules& rules);
void add_shape_rules(Rules& rules);
void add_indexing_rules(Rules& rules);
void add_sorting_rules(Rules& rules);
void add_reduction_rules(Rules& rules);
void add_layer_rules(Rules& rules);
void add_sampling_rules(Rules& rules);
void add_detection_rules(Rules& rules);

/// Refuses an operator that has none.
const Rule& rule_for(const std::string& name);

/// For an operator that is one node, from `self`.
inline Rule unary(const char* type) {
  return [type](Operation& op) { return op.node(type, {op.input("self")}); };
}

/// The order of `rank` axes with two of them exchanged.
Integers swapped_axes(int64_t rank, int64_t a, int64_t b);

}  // namespace dtengine::to_onnx
