// The SDK's own operators.
#include <ATen/ATen.h>

#include "engine/onnx/rules/rules.h"

namespace dtengine::to_onnx {
namespace {

/// [R, M] flags from boxes [R, M, 4] that are in order, and their groups [M]. Each group becomes a class for
/// which only its own boxes have a score, since moving the groups apart would round their corners.
Wires suppress(Operation& op) {
  const Counts sizes = op.result_sizes();
  const auto integer = [&](int64_t value) { return op.scalar(value, at::kLong); };
  const Wire most = op.node("Min", {op.list({sizes.at(1)}), op.list(op.counts("most"))});
  const double threshold = op.real("threshold");
  if (threshold >= 1) {  // Nothing is suppressed, and ONNX has no limit above 1.
    op.ignore_arguments();
    return op.node("Expand", {op.number(1), op.list(sizes)});
  }
  const Wire count = op.only_element(op.list({sizes.at(1)}));
  Wire scores = op.cast(op.node("Range", {count, integer(0), integer(-1)}), at::kFloat);
  if (const at::Tensor known = op.tensor("groups").constant(); !known.defined() || known.any().item<bool>()) {
    const Wire groups = op.own("groups");
    const Wire with_zero = op.node("Concat", {groups, op.integers({0})}, {{"axis", 0}});
    const Wire distinct = op.node("Unique", {with_zero});
    scores = op.node(
        "Where", {op.node("Equal", {op.unsqueeze(distinct, 1), groups}), scores, op.scalar(0, at::kFloat)});
  }
  scores = op.node("Expand",
                   {scores, op.node("Concat", {op.list({sizes.at(0)}), op.integers({1, 1})}, {{"axis", 0}})});

  // At an IoU of just its limit OpenVINO suppresses, and ONNX Runtime does not. Regular boxes do have an IoU
  // of just the threshold, so the limit lies one float beside it, on the side that decides as the double
  // does.
  const auto rounded = static_cast<float>(threshold);
  const float limit = std::nextafter(rounded, rounded > threshold ? 0.0F : 1.0F);
  const Wire kept = op.node("NonMaxSuppression", {op.input("boxes", at::kFloat), scores, most,
                                                  op.scalar(limit, at::kFloat), op.scalar(0.5, at::kFloat)});
  const Wire places = op.node("Gather", {kept, op.integers({0, 2})}, {{"axis", 1}});
  const Wire ones = op.node("Expand", {integer(1), op.size_of(kept, 0)});
  return op.cast(op.node("ScatterND", {op.node("Expand", {integer(0), op.list(sizes)}), places, ones}),
                 at::kBool);
}

/// A box of image -1 gives zeros.
Wires roi_align(Operation& op) {
  const Wire images = op.own("images");
  const Wire rows =
      op.only_element(op.node("NonZero", {op.node("GreaterOrEqual", {images, op.scalar(0, at::kLong)})}));
  const Wire cells = op.node(
      "RoiAlign",
      {op.input("features"), op.node("Gather", {op.input("boxes"), rows}), op.node("Gather", {images, rows})},
      {{"output_height", op.integer("size")},
       {"output_width", op.integer("size")},
       {"spatial_scale", op.real("scale")},
       {"sampling_ratio", op.integer("samples")},
       {"coordinate_transformation_mode", op.flag("aligned") ? "half_pixel" : "output_half_pixel"}});
  const Wire zeros = op.node("Expand", {op.number(0), op.list(op.result_sizes())});
  return op.node("ScatterND", {zeros, op.unsqueeze(rows, 1), cells});
}

}  // namespace

void add_detection_rules(Rules& rules) {
  rules.add({"dtengine::suppress"}, suppress);
  rules.add({"dtengine::roi_align"}, roi_align);
}

}  // namespace dtengine::to_onnx
