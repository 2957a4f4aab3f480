#include "engine/onnx/converter.h"

#include <ATen/ATen.h>

#include "dtengine/text.h"
#include "engine/onnx/rules/rules.h"

namespace dtengine::to_onnx {

std::vector<const Call*> calls_from_input(const Trace& trace) {
  std::vector<const Call*> calls;
  for (const Call& call : trace.calls) {
    if (call.is_from_input) calls.push_back(&call);
  }
  return calls;
}

bool have_same_form(const Call& a, const Call& b) {
  const auto are_alike = [](const Argument& x, const Argument& y) {
    return x.name == y.name && x.value.isNone() == y.value.isNone() &&
           std::ranges::equal(x.tensors, y.tensors, {}, &std::optional<Use>::has_value,
                              &std::optional<Use>::has_value);
  };
  return a.name == b.name && a.results.size() == b.results.size() &&
         std::ranges::equal(a.arguments, b.arguments, are_alike);
}

const Call* first_difference(const Trace& a, const Trace& b) {
  const std::vector<const Call*> first = calls_from_input(a);
  const std::vector<const Call*> second = calls_from_input(b);
  const auto [own, other] = std::ranges::mismatch(
      first, second, [](const Call* x, const Call* y) { return have_same_form(*x, *y); });
  if (own != first.end()) return *own;
  return other != second.end() ? *other : nullptr;
}

void require_same_calls(const Trace& a, const Trace& b) {
  if (const Call* call = first_difference(a, b))
    refuse(concat("the model's calls, from ", call->name, " on, depend on the batch size or on the image"));
}

Converter::Converter(const std::vector<Trace>& traces, std::string input_name, std::optional<FreeSides> sides)
    : traces_(traces), sides_(sides), input_(std::move(input_name)) {
  std::vector<const TensorForm*> inputs;
  for (const Trace& trace : traces_) {
    inputs.push_back(&trace.input);
    require_same_calls(traces_.front(), trace);
  }
  input_sizes_ = sizes_in(inputs, "the input");
  find_dimensions();
}

void Converter::find_dimensions() {
  std::set<Integers> seen;
  const auto note = [&](const Counts& sizes, const std::vector<const Call*>& calls, size_t result) {
    for (int64_t axis = 0; axis < std::ssize(sizes); ++axis) {
      if (sizes[axis].is_fixed() || !seen.insert(sizes[axis].values).second) continue;
      known_sizes_.push_back({.expression = {.count = sizes[axis], .dimension = dimensions_.size()},
                              .since = calls.empty() ? nullptr : calls.front() + 1});
      dimensions_.push_back({calls, result, axis});
    }
  };
  note(input_sizes_, {}, 0);
  std::vector<std::vector<const Call*>> by_call;
  for (const Trace& trace : traces_) {
    const std::vector<const Call*> calls = calls_from_input(trace);
    by_call.resize(calls.size());
    for (size_t i = 0; i < calls.size(); ++i) by_call[i].push_back(calls[i]);
  }
  for (const std::vector<const Call*>& calls : by_call) {
    Operation operation(*this, draft_, calls);
    in_step_.insert(calls);
    if (operation.name() == "aten::batch_norm")
      take_over_dimensions(calls_behind(operation.tensor("input")), calls);
    for (size_t result = 0; result < operation.result_count(); ++result)
      note(operation.result_sizes(result), calls, result);
  }
  if (!sides_) return;
  for (const std::vector<const Call*>& calls : by_call) {
    Operation operation(*this, draft_, calls);
    learn_arguments(operation, *calls.front());
  }
}

/// A batch norm is folded into its convolution, which would otherwise be computed again only for its shape.
void Converter::take_over_dimensions(const std::vector<const Call*>& before,
                                     const std::vector<const Call*>& norm) {
  if (before.empty() || before.front()->name != "aten::conv2d") return;
  for (Dimension& dimension : dimensions_) {
    if (dimension.calls == before) dimension.calls = norm;
  }
}

/// Code that walks along an axis adds each part's length to the start of the part before.
void Converter::learn_arguments(Operation& operation, const Call& call) {
  if (std::ranges::none_of(call.arguments, [](const Argument& argument) {
        return argument.name == "start" && argument.value.isInt();
      }))
    return;
  const Count start = operation.counts("start").front();
  if (start.is_fixed()) return;
  if (std::optional<Expression> found = expression_for(start, call);
      found && found->count == start && !found->dimension)
    known_sizes_.push_back({.expression = std::move(*found), .since = &call});
}

Wire Converter::guarded_input(const FreeSides& sides) {
  const Builder builder(draft_);
  const Wire given =
      builder.node("Shape", {input_}, {{"start", sides.height_axis}, {"end", sides.height_axis + 2}});
  Wire nearest = builder.node(
      "Min", {builder.node("Max", {given, builder.integers({sides.min})}), builder.integers({sides.max})});
  if (const Wire step = builder.integers({sides.step}); sides.step > 1)
    nearest = builder.node("Mul", {builder.node("Div", {nearest, step}), step});
  // ONNX has no assertion, but every runtime refuses a Reshape to more elements. A size of 0 copies its axis.
  std::vector<Wire> shape = {
      builder.integers(Integers(sides.height_axis)),
      builder.node("Add", {given, builder.node("Abs", {builder.node("Sub", {given, nearest})})})};
  if (const int64_t later = std::ssize(input_sizes_) - sides.height_axis - 2; later > 0)
    shape.push_back(builder.integers(Integers(later)));
  builder.node("Reshape", {input_, builder.node("Concat", shape, {{"axis", 0}})});
  // A runtime's error quotes the node's name.
  const Wire name =
      concat("height_and_width_must_be_", sides.step > 1 ? concat("multiples_of_", sides.step, '_') : "",
             "from_", sides.min, "_to_", sides.max);
  draft_.graph.intermediates.push_back(declaration(name, traces_.front().input.type, input_sizes_));
  return draft_.graph.nodes.back().outputs.front() = name;
}

Graph Converter::graph() {
  draft_.graph.inputs = {declaration(input_, traces_.front().input.type, input_sizes_)};
  if (sides_) input_ = guarded_input(*sides_);
  std::vector<std::pair<Wire, Declaration>> outputs;
  for (size_t i = 0; i < traces_.front().outputs.size(); ++i) {
    const std::string& name = traces_.front().outputs[i].first;
    Operand operand;
    for (const Trace& trace : traces_) {
      if (trace.outputs.size() != traces_.front().outputs.size())
        refuse("which outputs the model has depends on the image");
      operand.uses.push_back(&trace.outputs[i].second);
    }
    if (!operand.uses.front()->is_from_input)
      refuse(concat("the model's ", name, " are not computed from the image by ATen's operators"));
    outputs.emplace_back(result_wire(operand, "the output " + name),
                         declaration(name, operand.type(), operand.sizes()));
  }
  for (size_t i = 0; i < outputs.size(); ++i) {
    const auto& [value, output] = outputs[i];
    const auto earlier = std::ranges::find(outputs, value, &std::pair<Wire, Declaration>::first);
    draft_.add_output(earlier == outputs.begin() + static_cast<int64_t>(i) ? value : earlier->second.name,
                      output);
  }
  return draft_.finish();
}

std::vector<const Call*> Converter::calls_behind(const Operand& operand) const {
  std::vector<const Call*> calls;
  for (size_t i = 0; i < traces_.size(); ++i) {
    const std::optional<Use::Origin>& origin = operand.uses[i]->origin;
    if (origin && origin->call != Use::Origin::kInput) calls.push_back(&traces_[i].calls[origin->call]);
  }
  return calls;
}

std::optional<Operation> Converter::producer(const Operand& operand) {
  std::vector<const Call*> calls = calls_behind(operand);
  if (calls.size() < traces_.size()) return std::nullopt;
  return Operation(*this, draft_, std::move(calls));
}

std::optional<Counts> Converter::listed_sizes(const Operand& operand) const {
  Counts numbers;
  for (size_t i = 0; i < traces_.size(); ++i) {
    const Use& use = *operand.uses[i];
    if (!use.value.defined() || use.form.sizes != operand.uses.front()->form.sizes) return std::nullopt;
    // New memory may hold the very numbers that are then written into it.
    if (use.origin && traces_[i].calls[use.origin->call].name != "aten::empty") return std::nullopt;
    const at::Tensor whole = use.value.to(at::kLong).flatten();
    if (!whole.to(use.value.scalar_type()).equal(use.value.flatten())) return std::nullopt;
    numbers.resize(whole.numel());
    for (int64_t k = 0; k < whole.numel(); ++k)
      numbers[k].values.push_back(whole.const_data_ptr<int64_t>()[k]);
  }
  return numbers;
}

Wire Converter::wire(const Operand& operand, const Call& reader) {
  const std::optional<Counts> numbers = sides_ ? listed_sizes(operand) : std::nullopt;
  if (!numbers) return result_wire(operand, reader.name);
  const Builder builder(draft_);
  std::vector<Wire> parts;
  for (const Count& number : *numbers) parts.push_back(size(number, reader));
  return builder.node("Reshape", {builder.cast(builder.node("Concat", parts, {{"axis", 0}}), operand.type()),
                                  builder.integers(operand.uses.front()->form.sizes)});
}

Wire Converter::result_wire(const Operand& operand, const std::string& reader) {
  const Use::Origin first = operand.uses.front()->origin.value_or(Use::Origin());
  for (const Use* use : operand.uses) {
    const std::optional<Use::Origin>& origin = use->origin;
    if (!origin)
      refuse(reader + " reads a tensor that differs between inputs, and that no ATen operator computed");
    if (origin->result != first.result ||
        (origin->call == Use::Origin::kInput) != (first.call == Use::Origin::kInput))
      refuse("what " + reader + " reads depends on the batch size or on the image");
  }
  if (first.call == Use::Origin::kInput) return input_;
  const std::vector<const Call*> calls = calls_behind(operand);
  const std::vector<Wire>& results = results_of(calls);
  if (first.result >= results.size())
    refuse(calls.front()->name + " has no ONNX form with all of its results");
  return results[first.result];
}

const std::vector<Wire>& Converter::results_of(const std::vector<const Call*>& calls) {
  if (const auto known = results_.find(calls); known != results_.end()) return known->second;
  Operation operation(*this, draft_, calls);
  if (calls.front()->is_from_input && !in_step_.contains(calls))
    operation.refuse("gives a result whose use depends on the batch size or on the image");
  const Wires wires = rule_for(operation.name())(operation);
  operation.require_all_read();
  for (size_t i = 0; i < wires.size(); ++i) {
    const bool is_new =
        !draft_.graph.nodes.empty() && std::ranges::count(draft_.graph.nodes.back().outputs, wires[i]) > 0;
    if (is_new)
      draft_.graph.intermediates.push_back(
          declaration(wires[i], calls.front()->results.at(i).type, operation.result_sizes(i)));
  }
  return results_[calls] = wires;
}

std::optional<Expression> Converter::expression_for(const Count& count, const Call& reader) const {
  std::vector<Expression> known;
  for (const auto& [expression, since] : known_sizes_) {
    if (since == nullptr || since <= &reader) known.push_back(expression);
  }
  return find_expression(
      known, count, {.traces = traces_.size() - (sides_ ? sides_->held_out : 0), .is_linear_only = !sides_});
}

Wire Converter::computed(const Expression& expression) {
  const Builder builder(draft_);
  if (expression.dimension) {
    const auto& [calls, result, axis] = dimensions_[*expression.dimension];
    return builder.size_of(calls.empty() ? input_ : results_of(calls).at(result), axis);
  }
  if (expression.operands.empty()) return builder.integers({expression.count.values.front()});
  return builder.node(expression.type,
                      {computed(expression.operands.front()), computed(expression.operands.back())});
}

Wire Converter::size(const Count& count, const Call& reader) {
  if (count.is_fixed()) return computed({.count = count});
  if (const auto known = sizes_.find(count.values); known != sizes_.end()) return known->second;
  const std::optional<Expression> expression = expression_for(count, reader);
  if (!expression || expression->count != count)
    refuse(reader.name + " is given a size that varies, and that follows from no earlier tensor's shape");
  return sizes_[count.values] = computed(*expression);
}

Declaration Converter::declaration(Wire name, at::ScalarType type, const Counts& sizes) const {
  const auto declared_size = [&](const Count& size) {
    if (size.is_fixed()) return size.values.front();
    if (sides_ && size == input_sizes_[sides_->height_axis]) return Declaration::kHeight;
    if (sides_ && size == input_sizes_[sides_->height_axis + 1]) return Declaration::kWidth;
    return size == input_sizes_.front() ? Declaration::kBatchSize : Declaration::kUnknown;
  };
  Declaration declared{.name = std::move(name), .type = onnx_type(type), .shape = Integers(sizes.size())};
  std::ranges::transform(sizes, declared.shape.begin(), declared_size);
  return declared;
}

}  // namespace dtengine::to_onnx
