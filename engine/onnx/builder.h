#pragma once

#include <ATen/core/Tensor.h>

#include <unordered_map>

#include "engine/onnx/graph.h"

namespace dtengine::to_onnx {

/// TensorProto's number for it.
int onnx_type(at::ScalarType type);

/// A graph that is being built.
struct Draft {
  Graph graph;
  std::unordered_multimap<size_t, size_t> initializers_by_hash;

  /// Gives a value the name of an output.
  void add_output(const Wire& value, Declaration output);
  /// Without the nodes and constants that no output needs.
  Graph finish();
};

/// Adds to a draft, and gives the new values' names.
class Builder {
 public:
  explicit Builder(Draft& draft) : draft_(draft) {}

  Wire node(const std::string& type, std::vector<Wire> inputs, std::vector<Attribute> attributes = {}) const {
    return nodes(type, std::move(inputs), 1, std::move(attributes)).front();
  }
  /// One node with several outputs.
  std::vector<Wire> nodes(const std::string& type, std::vector<Wire> inputs, size_t outputs,
                          std::vector<Attribute> attributes = {}) const;

  /// Equal ones are stored once.
  Wire constant(const at::Tensor& tensor, const std::string& name = {}) const;
  Wire integers(const Integers& values) const;
  Wire scalar(const at::Scalar& value, at::ScalarType type) const;

  Wire cast(const Wire& value, at::ScalarType type) const {
    return node("Cast", {value}, {{"to", onnx_type(type)}});
  }
  Wire unsqueeze(const Wire& value, int64_t axis) const {
    return node("Unsqueeze", {value, integers({axis})});
  }
  Wire transpose(const Wire& value, const Integers& order) const {
    return node("Transpose", {value}, {{"perm", order}});
  }
  Wire slice(const Wire& value, int64_t axis, int64_t start, int64_t end, int64_t step = 1) const {
    return node("Slice", {value, integers({start}), integers({end}), integers({axis}), integers({step})});
  }
  /// As a list of one.
  Wire size_of(const Wire& value, int64_t axis) const {
    return node("Shape", {value}, {{"start", axis}, {"end", axis + 1}});
  }
  Wire only_element(const Wire& list) const { return node("Squeeze", {list, integers({0})}); }

 private:
  Draft& draft_;
};

}  // namespace dtengine::to_onnx
