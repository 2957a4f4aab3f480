#include "tuned/wide_groups.h"

#include "tuned/channel_shuffle.h"
#include "tuned/whole_tasks.h"

namespace dtengine::tuned {
namespace {
namespace wide_groups {

bool takes_all_groups(const ConvAlgorithm& algorithm, const ConvShape& shape) {
  return shape.groups == 1 || &algorithm == &kDepthwise;
}

std::vector<at::Tensor> new_pieces(const at::Tensor& whole, int64_t groups) {
  std::vector<at::Tensor> pieces(groups);
  if (!whole.defined()) return pieces;
  for (at::Tensor& piece : pieces)
    piece = new_images({whole.size(0), whole.size(1) / groups, whole.size(2), whole.size(3)}, whole);
  return pieces;
}

void join_into(const Destination& destination, std::span<const at::Tensor> pieces) {
  if (!destination.adds)
    return deal_channels(side_by_side(pieces), 1, destination.tensors(), destination.finish);
  destination.tensor.add_(side_by_side(pieces).whole());
  if (destination.finish) pixel_blocks(destination.tensor).for_each_block(destination.finish);
}

}  // namespace wide_groups
}  // namespace

PreparedWeights prepare_groups(const ConvAlgorithm& algorithm, const ConvShape& shape,
                               const at::Tensor& weight) {
  if (wide_groups::takes_all_groups(algorithm, shape)) return {algorithm.prepare(weight)};
  PreparedWeights prepared = weight.detach().chunk(shape.groups);
  for_each_task(shape.groups, [&](int64_t group) { prepared[group] = algorithm.prepare(prepared[group]); });
  return prepared;
}

void convolve_groups(const ConvAlgorithm& algorithm, const ConvShape& shape, const PixelSource& input,
                     const PreparedWeights& prepared, const at::Tensor& output, const Finish& finish) {
  if (wide_groups::takes_all_groups(algorithm, shape))
    return algorithm.forward(shape, input, prepared.front(), output, finish);
  const ConvShape own = shape_of_group(shape);
  const std::vector<at::Tensor> inputs = deal_channels(input, 1, shape.groups);
  const std::vector<at::Tensor> outputs = wide_groups::new_pieces(output, shape.groups);
  for_each_task(shape.groups, [&](int64_t group) {
    algorithm.forward(own, {.images = inputs[group]}, prepared[group], outputs[group], nullptr);
  });
  wide_groups::join_into({.tensor = output, .finish = finish}, outputs);
}

at::Tensor convolve_groups_backward(const ConvAlgorithm& algorithm, const ConvBackward& task) {
  if (wide_groups::takes_all_groups(algorithm, task.shape)) return algorithm.backward(task);
  const int64_t groups = task.shape.groups;
  const ConvShape own = shape_of_group(task.shape);
  const std::vector<at::Tensor> weights = task.weight.detach().chunk(groups);
  const std::vector<at::Tensor> gradients = deal_channels(task.output_gradient, 1, groups);
  // Only the weight's gradient reads the inputs' values.
  const std::vector<at::Tensor> inputs = task.needs_weight_gradient
                                             ? deal_channels(task.input, 1, groups)
                                             : wide_groups::new_pieces(task.input.images, groups);
  const std::vector<at::Tensor> of_inputs = wide_groups::new_pieces(task.input_gradient.tensor, groups);
  std::vector<at::Tensor> of_weights(groups);
  for_each_task(groups, [&](int64_t group) {
    of_weights[group] = algorithm.backward({.shape = own,
                                            .input = {.images = inputs[group]},
                                            .weight = weights[group],
                                            .output_gradient = {.images = gradients[group]},
                                            .input_gradient = {.tensor = of_inputs[group]},
                                            .needs_weight_gradient = task.needs_weight_gradient});
  });
  if (task.input_gradient.tensor.defined()) wide_groups::join_into(task.input_gradient, of_inputs);
  return task.needs_weight_gradient ? at::cat(of_weights) : at::Tensor();
}

}  // namespace dtengine::tuned
