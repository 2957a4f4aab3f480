#include "engine/onnx/rules/rules.h"

#include <numeric>

namespace dtengine::to_onnx {

const Rule& rule_for(const std::string& name) {
  static const Rules kRules = [] {
    Rules rules;
    for (const auto add :
         {add_elementwise_rules, add_activation_rules, add_shape_rules, add_indexing_rules, add_sorting_rules,
          add_reduction_rules, add_layer_rules, add_sampling_rules, add_detection_rules})
      add(rules);
    return rules;
  }();
  constexpr std::string_view kAten = "aten::";
  std::string key = name.starts_with(kAten) ? name.substr(kAten.size()) : name;
  if (key.ends_with('_') && !key.ends_with("__")) key.pop_back();
  const Rule* rule = kRules.find(key);
  if (rule == nullptr) refuse(name + " has no ONNX form here");
  return *rule;
}

Integers swapped_axes(int64_t rank, int64_t a, int64_t b) {
  Integers order(rank);
  std::iota(order.begin(), order.end(), 0);
  std::swap(order.at(at::maybe_wrap_dim(a, rank)), order.at(at::maybe_wrap_dim(b, rank)));
  return order;
}

}  // namespace dtengine::to_onnx
