// kernels/depthwise.h on LibTorch's threads. It is bound by memory, so both gradients of a few rows are found
// together, while those rows are in cache.
#include "kernels/depthwise.h"
#include "tuned/convolution.h"
#include "tuned/sweeps.h"
#include "tuned/workspace.h"

namespace dtengine::tuned {
namespace {
namespace depthwise {

constexpr int64_t kBlockValues = int64_t{16} * 1024;

/// [taps, channels]
at::Tensor prepare(const at::Tensor& weight) {
  return weight.reshape({weight.size(0), -1}).t().contiguous();
}

void forward(const ConvShape& shape, const at::Tensor& input, const at::Tensor& prepared,
             const at::Tensor& output, const Finish& finish) {
  const kernels::Window window = forward_window(shape, input.sizes());
  const Partition partition(pixels_of(output), std::max<int64_t>(kBlockValues / shape.groups, 32), 8);
  partition.for_each_block([&](int64_t part, int64_t first, int64_t count) {
    kernels::convolve_depthwise(images_of(input), window, prepared.const_data_ptr<float>(), first, count,
                                images_of(output), /*adds=*/false);
    if (finish) finish(part, first, count);
  });
}

at::Tensor backward(const ConvBackward& task) {
  const at::Tensor whole = task.output_gradient.whole();
  const kernels::Images gradient = images_of(whole);
  const kernels::Window window = forward_window(task.shape, task.input.sizes());
  std::vector<BackwardSweep> sweeps;
  if (task.input_gradient.defined()) sweeps = backward_sweeps(task.shape, task.input.sizes());
  const at::Tensor kernel = prepare(task.weight);
  std::vector<at::Tensor> turned(sweeps.size());
  std::ranges::transform(sweeps, turned.begin(), [&](const BackwardSweep& sweep) {
    return kernel.index_select(0, at::tensor(sweep.taps));
  });

  const int64_t pixels = pixels_of(whole);
  const Partition partition(pixels, std::max<int64_t>(kBlockValues / gradient.channels, 32), 8);
  const at::Tensor by_part = at::zeros({partition.parts(), window.taps(), gradient.channels}, at::kFloat);
  partition.for_each_block([&](int64_t part, int64_t first, int64_t count) {
    for (size_t i = 0; i < sweeps.size(); ++i) {
      // The same share of each sweep's positions.
      const int64_t positions = gradient.count * sweeps[i].window.positions_in_image();
      const int64_t begin = positions * first / pixels;
      kernels::convolve_depthwise(gradient, sweeps[i].window, turned[i].const_data_ptr<float>(), begin,
                                  (positions * (first + count) / pixels) - begin,
                                  images_of(task.input_gradient), task.adds);
    }
    if (task.needs_weight_gradient) {
      kernels::sum_depthwise_products(images_of(task.input), window, gradient, first, count,
                                      by_part.data_ptr<float>() + (part * by_part.stride(0)));
    }
  });
  if (!task.needs_weight_gradient) return {};
  return at::empty_like(task.weight).copy_(sum_of_parts(by_part).t().reshape(task.weight.sizes()));
}

}  // namespace depthwise
}  // namespace

const ConvAlgorithm kDepthwise = {depthwise::prepare, depthwise::forward, depthwise::backward};

}  // namespace dtengine::tuned
