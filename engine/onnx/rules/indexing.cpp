#include <ATen/ATen.h>

#include "engine/onnx/rules/rules.h"

namespace dtengine::to_onnx {
namespace {

Wires slice(Operation& op) {
  const auto bound = [&](const char* argument, int64_t otherwise) {
    return op.has(argument) ? op.list(op.counts(argument)) : op.integers({otherwise});
  };
  const int64_t axis = op.axis("dim");
  const Wire start = bound("start", 0);
  const Wire end = bound("end", INT64_MAX);
  const int64_t step = op.integer("step");
  const Count size = op.result_sizes().at(axis);
  if (size.is_fixed() && size == op.tensor("self").sizes().at(axis)) return op.own("self");
  return op.node("Slice", {op.own("self"), start, end, op.integers({axis}), op.integers({step})});
}

Wires narrow(Operation& op) {
  const Wire axis = op.integers({op.axis("dim")});
  const Count start = op.counts("start").front();
  const Count length = op.counts("length").front();
  if (start.is_fixed() && length.is_fixed()) {
    const int64_t first = op.fixed(start);
    const int64_t end = first + op.fixed(length);
    return op.slice(op.own("self"), op.axis("dim"), first, first < 0 && end == 0 ? INT64_MAX : end);
  }
  const Wire rest = op.node("Slice", {op.own("self"), op.list({start}), op.integers({INT64_MAX}), axis});
  return op.node("Slice", {rest, op.integers({0}), op.list({length}), axis});
}

/// [K, the mask's rank]
Wire places_in(const Operation& op, const Operand& mask) {
  return op.transpose(op.node("NonZero", {op.wire(mask, at::kBool)}), {1, 0});
}

Wires index_by_several(Operation& op, const std::vector<std::optional<Operand>>& indices) {
  Counts sizes = op.result_sizes();
  sizes.resize(sizes.size() - (op.tensor("self").rank() - indices.size()));
  std::vector<Wire> columns;
  for (const std::optional<Operand>& index : indices) {
    if (!index || index->type() == at::kBool)
      op.refuse("has an ONNX form for several indices only if they are integers, and come first");
    const Wire own = op.wire(*index, at::kLong);
    columns.push_back(
        op.unsqueeze(index->sizes() == sizes ? own : op.node("Expand", {own, op.list(sizes)}), -1));
  }
  return op.node("GatherND", {op.own("self"), op.node("Concat", columns, {{"axis", -1}})});
}

Wires index(Operation& op) {
  std::vector<std::optional<Operand>> indices = op.tensors("indices");
  while (!indices.back()) indices.pop_back();
  if (std::ranges::count_if(indices, &std::optional<Operand>::has_value) > 1)
    return index_by_several(op, indices);
  const int64_t axis = std::ssize(indices) - 1;
  const Operand only = indices.back().value_or(Operand());
  if (only.type() == at::kByte) op.refuse("has no ONNX form for a mask of bytes");
  if (only.type() != at::kBool)
    return op.node("Gather", {op.own("self"), op.wire(only, at::kLong)}, {{"axis", axis}});
  if (only.rank() == 1)
    return op.node("Gather",
                   {op.own("self"), op.only_element(op.node("NonZero", {op.wire(only, at::kBool)}))},
                   {{"axis", axis}});
  if (axis > 0) op.refuse("has an ONNX form for a mask of several axes only if they come first");
  return op.node("GatherND", {op.own("self"), places_in(op, only)});
}

Wires masked_select(Operation& op) {
  if (op.tensor("self").sizes() != op.tensor("mask").sizes()) op.refuse("has no ONNX form that broadcasts");
  return op.node("GatherND", {op.own("self"), places_in(op, op.tensor("mask"))});
}

Rule gather_with(const char* type) {
  return [type](Operation& op) {
    return op.node(type, {op.own("self"), op.input("index", at::kLong)}, {{"axis", op.axis("dim")}});
  };
}

}  // namespace

void add_indexing_rules(Rules& rules) {
  rules.add({"slice"}, slice);
  rules.add({"narrow"}, narrow);
  rules.add({"select", "index_select"}, gather_with("Gather"));
  rules.add({"gather"}, gather_with("GatherElements"));
  rules.add({"scatter"}, [](Operation& op) {
    return op.node("ScatterElements", {op.own("self"), op.own("index"), op.own("src")},
                   {{"axis", op.axis("dim")}});
  });
  rules.add({"index"}, index);
  rules.add({"nonzero"}, [](Operation& op) { return places_in(op, op.tensor("self")); });
  rules.add({"masked_select"}, masked_select);
}

}  // namespace dtengine::to_onnx
