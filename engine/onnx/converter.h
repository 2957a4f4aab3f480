// Walks several traces of one function together, back from its outputs. What is equal in all of them becomes
// a constant, and a size that is not must follow from earlier tensors' shapes.
#pragma once

#include "engine/onnx/expression.h"

namespace dtengine::to_onnx {

std::vector<const Call*> calls_from_input(const Trace& trace);

/// But for their values and sizes.
bool have_same_form(const Call& a, const Call& b);

/// The first call that depends on the input and is not the same in both, if there is any.
const Call* first_difference(const Trace& a, const Trace& b);

/// Refuses traces that have a `first_difference`.
void require_same_calls(const Trace& a, const Trace& b);

/// For traces that differ in the input's height and width.
struct FreeSides {
  int64_t height_axis = 0;  ///< Of the input. The width's follows.
  /// The graph takes the multiples of `step` from `min` to `max`.
  int64_t min = 1;
  int64_t max = 1;
  int64_t step = 1;
  size_t held_out = 0;  ///< This many traces, at the end, only check the sizes that the others suggest.
};

class Converter {
 public:
  /// The first trace has kept its values.
  Converter(const std::vector<Trace>& traces, std::string input_name, std::optional<FreeSides> sides = {});

  Graph graph();

  /// Of what is not a constant.
  Wire wire(const Operand& operand, const Call& reader);
  /// None for the input itself.
  std::optional<Operation> producer(const Operand& operand);
  /// As a list of one.
  Wire size(const Count& count, const Call& reader);

 private:
  /// The first place at which a size that varies is seen.
  struct Dimension {
    std::vector<const Call*> calls;  ///< Empty for the input.
    size_t result = 0;
    int64_t axis = 0;
  };

  /// A size that the calls of the first trace can use, from `since` on. Null stands for the start.
  struct KnownSize {
    Expression expression;
    const Call* since = nullptr;
  };

  void find_dimensions();
  void take_over_dimensions(const std::vector<const Call*>& before, const std::vector<const Call*>& norm);
  void learn_arguments(Operation& operation, const Call& call);
  std::optional<Expression> expression_for(const Count& count, const Call& reader) const;
  Wire computed(const Expression& expression);
  /// The input, after a node that fails unless its sides are among `sides`.
  Wire guarded_input(const FreeSides& sides);
  /// `reader` is for messages.
  Wire result_wire(const Operand& operand, const std::string& reader);
  /// For a short list of whole numbers that C++ wrote into a tensor, such as the image's sides.
  std::optional<Counts> listed_sizes(const Operand& operand) const;
  const std::vector<Wire>& results_of(const std::vector<const Call*>& calls);
  std::vector<const Call*> calls_behind(const Operand& operand) const;
  Declaration declaration(Wire name, at::ScalarType type, const Counts& sizes) const;

  const std::vector<Trace>& traces_;
  std::optional<FreeSides> sides_;
  Wire input_;
  Counts input_sizes_;
  Draft draft_;
  std::vector<Dimension> dimensions_;
  std::vector<KnownSize> known_sizes_;  ///< The dimensions, and then the arguments that follow from them.
  std::set<std::vector<const Call*>> in_step_;  ///< The nth call that depends on the input, of each trace.
  std::map<std::vector<const Call*>, std::vector<Wire>> results_;
  std::map<Integers, Wire> sizes_;
};

}  // namespace dtengine::to_onnx
