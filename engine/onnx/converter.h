// Walks several traces of one function together, back from its outputs. What is equal in all of them becomes
// a constant, and a size that is not must be found in an earlier tensor's shape.
#pragma once

#include "engine/onnx/operation.h"

namespace dtengine::to_onnx {

/// But for their values and sizes.
bool have_same_form(const Call& a, const Call& b);

/// The first call that depends on the input and is not the same in both, if there is any.
const Call* first_difference(const Trace& a, const Trace& b);

class Converter {
 public:
  /// The first trace has kept its values.
  Converter(std::vector<Trace> traces, std::string input_name);

  Graph graph();

  /// Of what is not a constant. `reader` is for messages.
  Wire wire(const Operand& operand, const std::string& reader);
  /// None for the input itself.
  std::optional<Operation> producer(const Operand& operand);
  /// As a list of one.
  Wire size(const Count& count, const Call& reader);

 private:
  /// The first place at which a size that varies is seen.
  struct Dimension {
    Count count;
    std::vector<const Call*> calls;  ///< Empty for the input.
    size_t result = 0;
    int64_t axis = 0;
  };

  void find_dimensions();
  const std::vector<Wire>& results_of(const std::vector<const Call*>& calls);
  std::vector<const Call*> calls_behind(const Operand& operand) const;
  Declaration declaration(Wire name, at::ScalarType type, const Counts& sizes) const;

  std::vector<Trace> traces_;
  Wire input_;
  Counts input_sizes_;
  Draft draft_;
  std::vector<Dimension> dimensions_;
  std::set<std::vector<const Call*>> in_step_;  ///< The nth call that depends on the input, of each trace.
  std::map<std::vector<const Call*>, std::vector<Wire>> results_;
  std::map<Integers, Wire> sizes_;
};

}  // namespace dtengine::to_onnx
