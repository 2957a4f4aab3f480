// kernels/depthwise.h on LibTorch's threads. It is bound by memory, so both gradients of a few rows are found
// together, while those rows are in cache.
#include "kernels/depthwise.h"
#include "kernels/im2col.h"
#include "layers/tensor_traits.h"
#include "tuned/convolution.h"
#include "tuned/padded_reader.h"
#include "tuned/sweeps.h"

namespace dtengine::tuned {
namespace {
namespace depthwise {

using kernels::GroupKernels;

constexpr int64_t kBlockValues = int64_t{24} * 1024;

/// Rows of images of `height`, in blocks that are tall beside the kernel, and in whole images if those are
/// small.
Partition row_blocks(const kernels::Images& input, int64_t height, const ConvShape& shape,
                     int64_t most_parts = Partition::kMaxParts) {
  const int64_t input_rows =
      std::max(kBlockValues / (input.width * input.channels), (2 * shape.kernel->at(0)) - 2);
  const int64_t rows = at::divup(input_rows * height, input.height);
  return {input.count * height, rows, 4 * rows >= 3 * height ? height : 1, most_parts};
}

/// Zeros, in the form of GroupKernels.
at::Tensor new_kernels(int64_t rows, int64_t outputs) {
  return at::zeros({rows, spread_stride(outputs + kLine)}, at::kFloat);
}

GroupKernels kernels_of(const at::Tensor& rows, int64_t inputs, int64_t outputs, int64_t groups) {
  return {rows.data_ptr<float>(), rows.size(1), inputs / groups, outputs / groups};
}

/// Of [rows, columns] to [columns, rows].
void transpose(const float* from, int64_t from_stride, int64_t rows, int64_t columns, float* to,
               int64_t to_stride) {
  at::parallel_for(0, at::divup(rows, kLine), at::divup(1024, columns), [&](int64_t begin, int64_t end) {
    const Scratch panel(columns, kLine);
    for (int64_t first = begin * kLine; first < end * kLine; first += kLine) {
      const int64_t count = std::min(kLine, rows - first);
      kernels::transpose_rows(from + (first * from_stride), from_stride, count, columns, Element::kFloat,
                              panel.row(0));
      kernels::copy_rows(panel.row(0), kLine, columns, count, to + first, to_stride);
    }
  });
}

at::Tensor prepare(const at::Tensor& any_weight) {
  const at::Tensor weight = channels_last(any_weight);
  const int64_t depth = weight.numel() / weight.size(0);
  at::Tensor rows = new_kernels(depth, weight.size(0));
  transpose(weight.const_data_ptr<float>(), depth, weight.size(0), depth, rows.data_ptr<float>(),
            rows.size(1));
  return rows;
}

/// The weight's gradient from its sums, which are in the form that `prepare` gives.
at::Tensor restore(const at::Tensor& rows, at::IntArrayRef sizes) {
  at::Tensor weight = at::empty(sizes, at::kFloat, at::MemoryFormat::ChannelsLast);
  const int64_t depth = rows.size(0);
  transpose(rows.const_data_ptr<float>(), rows.size(1), depth, sizes[0], weight.data_ptr<float>(), depth);
  return weight;
}

/// The given taps of a channels-last weight, with the groups' inputs and outputs exchanged.
at::Tensor turn(const at::Tensor& weight, int64_t groups, std::span<const int64_t> taps) {
  const int64_t ins = weight.size(1);
  const int64_t outs = weight.size(0) / groups;
  const int64_t depth = weight.numel() / weight.size(0);
  at::Tensor rows = new_kernels(std::ssize(taps) * outs, groups * ins);
  const auto* const values = weight.const_data_ptr<float>();
  auto* const turned = rows.data_ptr<float>();
  const int64_t stride = rows.size(1);
  at::parallel_for(0, rows.size(0), at::divup(int64_t{16} * 1024, stride), [&](int64_t begin, int64_t end) {
    for (int64_t row = begin; row < end; ++row) {
      const float* const from = values + (row % outs * depth) + (taps[row / outs] * ins);
      float* const to = turned + (row * stride);
      if (ins > 1) {
        kernels::copy_rows(from, outs * depth, groups, ins, to, ins);
      } else {
        for (int64_t group = 0; group < groups; ++group) to[group] = from[group * outs * depth];
      }
    }
  });
  return rows;
}

void forward(const ConvShape& shape, const PixelSource& input, const at::Tensor& prepared,
             const at::Tensor& output, const Finish& finish) {
  const kernels::Images images = images_of(input.images);
  const kernels::Window window = forward_window(shape, input.images.sizes());
  const GroupKernels weights = kernels_of(prepared, shape.in_channels, shape.out_channels, shape.groups);
  const int64_t width = window.across.positions;
  row_blocks(images, window.down.positions, shape).share_parts([&](const Partition::Share& share) {
    PaddedReader reader(input, {&window.across, 1});
    share.for_each_block([&](int64_t part, int64_t first, int64_t rows) {
      prefetch_pixels(output, (first + rows) * width, rows * width);
      kernels::convolve_depthwise(reader.read(pixels_under(images, window, first * width, rows * width)),
                                  window, weights, first, rows, images_of(output), /*adds=*/false);
      if (finish) finish(part, first * width, rows * width);
    });
  });
}

/// The sweeps that give the input's gradient, and their kernels.
class InputGradient {
 public:
  explicit InputGradient(const ConvBackward& task) : task_(task) {
    if (!task.input_gradient.tensor.defined()) return;
    sweeps_ = backward_sweeps(task.shape, task.input.images.sizes());
    const at::Tensor weight = channels_last(task.weight);
    for (const BackwardSweep& sweep : sweeps_) {
      axes_.push_back(sweep.window.across);
      turned_.push_back(turn(weight, task.shape.groups, sweep.taps));
    }
  }

  std::span<const BackwardSweep> sweeps() const { return sweeps_; }
  std::span<const kernels::WindowAxis> axes() const { return axes_; }

  void write(const kernels::PaddedRows& gradient, int64_t first, int64_t rows) const {
    const ConvShape& shape = task_.shape;
    const Destination& dx = task_.input_gradient;
    for (size_t i = 0; i < sweeps_.size(); ++i) {
      const auto [first_row, count] = sweeps_[i].rows_writing(images_of(dx.tensor), first, rows);
      kernels::PaddedRows from = gradient;
      GroupKernels weights = kernels_of(turned_[i], shape.out_channels, shape.in_channels, shape.groups);
      for (const at::Tensor& part : dx.tensors()) {
        kernels::convolve_depthwise(from, sweeps_[i].window, weights, first_row, count, images_of(part),
                                    dx.adds);
        // There are several parts only if each channel is a group.
        if (from.data != nullptr) from.data += part.size(1);
        if (weights.data != nullptr) weights.data += part.size(1);
      }
    }
  }

 private:
  const ConvBackward& task_;
  std::vector<BackwardSweep> sweeps_;
  std::vector<kernels::WindowAxis> axes_;
  std::vector<at::Tensor> turned_;
};

at::Tensor backward(const ConvBackward& task) {
  const ConvShape& shape = task.shape;
  const Destination& dx = task.input_gradient;
  const kernels::Images input = images_of(task.input.images);
  const kernels::Images gradient = images_of(task.output_gradient.images);
  const kernels::Window window = forward_window(shape, task.input.images.sizes());
  const InputGradient input_gradient(task);

  // A part needs enough pixels to pay for adding up its sums.
  const int64_t depth = task.needs_weight_gradient ? window.taps() * task.weight.size(1) : 0;
  const Partition partition =
      row_blocks(input, input.height, shape,
                 std::max<int64_t>(pixels_of(task.output_gradient.images) / ((8 * depth) + 1), 4));
  const at::Tensor by_part = new_kernels(partition.parts() * depth, gradient.channels);
  const GroupKernels all_sums = kernels_of(by_part, shape.in_channels, shape.out_channels, shape.groups);
  partition.share_parts([&](const Partition::Share& share) {
    PaddedReader inputs(task.input, {&window.across, 1});
    PaddedReader gradients(task.output_gradient, input_gradient.axes());
    share.for_each_block([&](int64_t part, int64_t first, int64_t rows) {
      // The same share of the output's rows as of the input's.
      const int64_t top = first * gradient.height / input.height;
      const int64_t bottom = (first + rows) * gradient.height / input.height;
      const PixelRange outputs{top * gradient.width, bottom * gradient.width};
      for (const at::Tensor& each : dx.tensors())
        prefetch_pixels(each, (first + rows) * input.width, rows * input.width);
      const kernels::PaddedRows& g =
          gradients.read(outputs.joined(pixels_read(input_gradient.sweeps(), gradient, input, first, rows)));
      if (task.needs_weight_gradient) {
        GroupKernels sums = all_sums;
        sums.data += part * depth * sums.stride;
        kernels::sum_depthwise_products(
            inputs.read(pixels_under(input, window, outputs.first, outputs.count())), window, g,
            gradient.channels, top, bottom - top, sums);
      }
      input_gradient.write(g, first, rows);
      if (dx.finish) dx.finish(part, first * input.width, rows * input.width);
    });
  });
  if (!task.needs_weight_gradient) return {};
  return restore(sum_of_parts(by_part.view({partition.parts(), depth, -1})), task.weight.sizes());
}

}  // namespace depthwise
}  // namespace

const ConvAlgorithm kDepthwise = {depthwise::prepare, depthwise::forward, depthwise::backward};

}  // namespace dtengine::tuned
