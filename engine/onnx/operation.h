// One call of an operator, as it went in several traces. A rule reads it, and adds the nodes that do the
// same.
#pragma once

#include <set>

#include "engine/onnx/builder.h"
#include "engine/onnx/trace.h"

namespace dtengine::to_onnx {

class Converter;

/// An integer in each trace.
struct Count {
  Integers values;

  bool operator==(const Count&) const = default;
  bool is_fixed() const { return std::ranges::count(values, values.front()) == std::ssize(values); }
  bool is(int64_t value) const { return is_fixed() && values.front() == value; }
};

using Counts = std::vector<Count>;

/// Refuses forms that differ in rank or type, and says that they are `of` something.
Counts sizes_in(const std::vector<const TensorForm*>& forms, const std::string& of);

/// A tensor in each trace.
struct Operand {
  std::vector<const Use*> uses;

  at::ScalarType type() const { return uses.front()->form.type; }
  int64_t rank() const { return std::ssize(uses.front()->form.sizes); }
  Counts sizes() const;
  /// Undefined unless it is the same in every trace, and owes nothing to the input.
  at::Tensor constant() const;
};

/// Arguments go by their names in the operator's schema. All but `counts` and scalar inputs must be the same
/// in every trace.
class Operation : public Builder {
 public:
  Operation(Converter& converter, Draft& draft, std::vector<const Call*> calls);

  const std::string& name() const { return calls_.front()->name; }
  [[noreturn]] void refuse(const std::string& reason) const { to_onnx::refuse(name() + ' ' + reason); }
  /// Refuses an argument that no rule has asked for, unless it has its default value.
  void require_all_read() const;
  /// For a rule that follows the results' sizes, which say all that the other arguments do.
  void ignore_arguments() { ignores_arguments_ = true; }

  /// False if the overload has no such argument, or if it is None.
  bool has(const char* argument);
  bool has_tensor(const char* argument) { return has(argument) && !read(argument).front()->tensors.empty(); }
  const c10::IValue& value(const char* argument);
  int64_t integer(const char* argument) { return value(argument).toInt(); }
  double real(const char* argument) { return value(argument).toScalar().toDouble(); }
  /// As it was in the first trace.
  at::Scalar first_scalar(const char* argument) { return read(argument).at(0)->value.toScalar(); }
  bool flag(const char* argument) { return has(argument) && value(argument).toBool(); }
  /// A single value is repeated to `length`.
  Integers integer_list(const char* argument, size_t length = 1);
  /// Counted from 0, among the dimensions of `self`.
  int64_t axis(const char* argument);
  /// Of an integer or a list.
  Counts counts(const char* argument);
  int64_t fixed(const Count& count) const;

  Operand tensor(const char* argument) { return tensors(argument).at(0).value_or(Operand()); }
  std::vector<std::optional<Operand>> tensors(const char* argument);
  /// The call that gave it, if it depends on the input.
  std::optional<Operation> producer(const char* argument);

  size_t result_count() const { return calls_.front()->results.size(); }
  at::ScalarType result_type() const { return calls_.front()->results.at(0).type; }
  Counts result_sizes(size_t result = 0) const;

  Wire wire(const Operand& operand, at::ScalarType type) const;
  /// A tensor as it is.
  Wire own(const char* argument) { return input(argument, tensor(argument).type()); }
  /// A tensor or a scalar, by default in the result's type.
  Wire input(const char* argument, std::optional<at::ScalarType> type = {});
  Wire optional_input(const char* argument) { return has(argument) ? input(argument) : Wire(); }
  Wire number(double value) const { return scalar(value, result_type()); }
  /// A list of int64, for which any count that varies is read from an earlier tensor's shape.
  Wire list(const Counts& counts) const;
  Wire reshaped(const Wire& value, const Counts& sizes) const;

 private:
  /// Empty if there is no such argument.
  std::vector<const Argument*> read(const char* argument);

  Converter& converter_;
  std::vector<const Call*> calls_;
  std::set<std::string> read_;
  bool ignores_arguments_ = false;
};

/// A rule's results.
struct Wires : std::vector<Wire> {
  Wires(Wire only) : vector{std::move(only)} {}             // NOLINT(google-explicit-constructor)
  Wires(std::vector<Wire> all) : vector(std::move(all)) {}  // NOLINT(google-explicit-constructor)
};

using Rule = std::function<Wires(Operation&)>;

}  // namespace dtengine::to_onnx
