// Tiles go through transform, product and inverse a block at a time, so that they stay in cache.
//
// With few channels, the transformed kernels fit in a core's own cache, and each thread takes whole blocks.
// With many they do not, and each thread would stream all of them for every block; so blocks are larger, and
// the threads share each stage of a block. The same loops do both: at::parallel_for runs serially when it is
// inside another.
#include "layers/winograd_conv.h"

#include <ATen/Parallel.h>
#include <ATen/autocast_mode.h>
#include <torch/csrc/autograd/custom_function.h>

#include <algorithm>

#include "kernels/small_gemm.h"
#include "kernels/winograd_transforms.h"
#include "layers/tensor_traits.h"

namespace dtengine {
namespace {

using kernels::kTilePositions;
using kernels::Planes;
using kernels::TiledImages;

constexpr auto kMultiple = static_cast<int64_t>(kernels::kChannelMultiple);
constexpr int64_t kTaps = 9;

/// Room for 36 matrices of `rows` x `columns`.
class PlaneBuffer {
 public:
  PlaneBuffer(int64_t rows, int64_t columns) {
    // Strides of an odd number of cache lines spread rows and planes over all of the cache's sets.
    const auto spread = [](int64_t floats) {
      return floats / kMultiple % 2 == 0 ? floats + kMultiple : floats;
    };
    const int64_t row_stride = columns > 64 ? spread(columns) : columns;
    const int64_t plane_stride = spread(rows * row_stride);
    storage_ = at::empty({kTilePositions * plane_stride}, at::kFloat);
    planes = {.data = storage_.data_ptr<float>(),
              .row_stride = static_cast<size_t>(row_stride),
              .plane_stride = static_cast<size_t>(plane_stride)};
  }

  Planes planes;

 private:
  at::Tensor storage_;
};

TiledImages tiled(const at::Tensor& images) {
  return {.data = images.data_ptr<float>(),
          .height = static_cast<int>(images.size(2)),
          .width = static_cast<int>(images.size(3)),
          .channels = static_cast<size_t>(images.size(1))};
}

int64_t count_tiles(const at::Tensor& images) {
  return images.size(0) * at::divup(images.size(2), kernels::kTileSide) *
         at::divup(images.size(3), kernels::kTileSide);
}

/// How tiles are cut into blocks, and blocks into groups that a thread works through alone.
struct Blocking {
  int64_t tiles;
  int64_t block_size;
  int64_t groups;

  Blocking(const at::Tensor& images, int64_t out_channels, int64_t most_groups) : tiles(count_tiles(images)) {
    const int64_t in_channels = images.size(1);
    const bool kernels_fit_in_cache = in_channels * out_channels <= int64_t{64} * 64;
    block_size =
        std::min<int64_t>(kernels_fit_in_cache ? (in_channels + out_channels > 64 ? 24 : 48) : 192, tiles);
    groups = kernels_fit_in_cache ? std::min(most_groups, at::divup(tiles, block_size)) : 1;
  }

  /// Calls visit(first tile, count) for each block of the groups from `first_group` to before `last_group`.
  template <class Visit>
  void for_each_block(int64_t first_group, int64_t last_group, const Visit& visit) const {
    const int64_t blocks = at::divup(tiles, block_size);
    for (int64_t block = blocks * first_group / groups; block < blocks * last_group / groups; ++block) {
      visit(block * block_size, std::min(block_size, tiles - (block * block_size)));
    }
  }
};

template <class Transform>
void transform_tiles(Transform transform, const at::Tensor& images, int64_t first, int64_t count,
                     const Planes& planes) {
  at::parallel_for(0, count, 1, [&](int64_t begin, int64_t end) {
    transform(tiled(images), first + begin, end - begin, planes.from_row(begin));
  });
}

/// For each position, c = a * b. `shape` has all but the three matrices.
void multiply_planes(kernels::Product shape, const Planes& a, const Planes& b, const Planes& c) {
  shape.b_stride = b.row_stride;
  shape.c_stride = c.row_stride;
  at::parallel_for(0, kTilePositions, 1, [&](int64_t begin, int64_t end) {
    kernels::Product product = shape;
    for (int64_t position = begin; position < end; ++position) {
      product.a = a.plane(position);
      product.b = b.plane(position);
      product.c = c.plane(position);
      kernels::multiply(product);
    }
  });
}

/// [in, out] planes from a channels-last weight, which is [out, 3, 3, in] in memory.
PlaneBuffer forward_kernels(const at::Tensor& weight) {
  const int64_t outs = weight.size(0);
  const int64_t ins = weight.size(1);
  PlaneBuffer buffer(ins, outs);
  const auto* source = weight.const_data_ptr<float>();
  at::parallel_for(0, ins / kMultiple, 1, [&](int64_t begin, int64_t end) {
    const int64_t stride = (kTaps * outs) + kMultiple;  // Padded, or all the rows would share a cache set.
    std::vector<float> transposed(kMultiple * stride);
    for (int64_t first_in = begin * kMultiple; first_in < end * kMultiple; first_in += kMultiple) {
      for (int64_t tap = 0; tap < kTaps; ++tap) {
        for (int64_t out = 0; out < outs; ++out) {
          const float* line = source + (((out * kTaps) + tap) * ins) + first_in;
          for (int64_t i = 0; i < kMultiple; ++i) transposed[(i * stride) + (tap * outs) + out] = line[i];
        }
      }
      for (int64_t i = 0; i < kMultiple; ++i) {
        kernels::transform_kernel(&transposed[i * stride], outs, /*turned=*/false,
                                  buffer.planes.from_row(first_in + i));
      }
    }
  });
  return buffer;
}

/// [out, in] planes: the input's gradient is the output's, convolved with the turned kernels.
PlaneBuffer backward_kernels(const at::Tensor& weight) {
  const int64_t ins = weight.size(1);
  PlaneBuffer buffer(weight.size(0), ins);
  at::parallel_for(0, weight.size(0), kMultiple, [&](int64_t begin, int64_t end) {
    for (int64_t out = begin; out < end; ++out) {
      kernels::transform_kernel(weight.const_data_ptr<float>() + (out * kTaps * ins), ins, /*turned=*/true,
                                buffer.planes.from_row(out));
    }
  });
  return buffer;
}

at::Tensor convolve(const at::Tensor& input, const PlaneBuffer& transformed_kernels, int64_t out_channels) {
  const at::Tensor output = at::empty({input.size(0), out_channels, input.size(2), input.size(3)},
                                      input.options(), at::MemoryFormat::ChannelsLast);
  const Blocking blocking(input, out_channels, INT32_MAX);
  at::parallel_for(0, blocking.groups, 1, [&](int64_t begin, int64_t end) {
    const PlaneBuffer inputs(blocking.block_size, input.size(1));
    const PlaneBuffer products(blocking.block_size, out_channels);
    blocking.for_each_block(begin, end, [&](int64_t first, int64_t count) {
      transform_tiles(kernels::transform_input, input, first, count, inputs.planes);
      multiply_planes({.rows = static_cast<size_t>(count),
                       .columns = static_cast<size_t>(out_channels),
                       .depth = static_cast<size_t>(input.size(1)),
                       .a_row_stride = inputs.planes.row_stride,
                       .a_depth_stride = 1},
                      inputs.planes, transformed_kernels.planes, products.planes);
      transform_tiles(kernels::restore_output, output, first, count, products.planes);
    });
  });
  return output;
}

at::Tensor weight_gradient(const at::Tensor& input, const at::Tensor& output_gradient) {
  const int64_t ins = input.size(1);
  const int64_t outs = output_gradient.size(1);
  // Each group has its own sum. Their number is fixed, so that the order of additions is too.
  const Blocking blocking(input, outs, /*most_groups=*/16);
  const at::Tensor by_group = at::empty({blocking.groups, outs, 3, 3, ins}, input.options());

  at::parallel_for(0, blocking.groups, 1, [&](int64_t begin, int64_t end) {
    const PlaneBuffer inputs(blocking.block_size, ins);
    const PlaneBuffer gradients(blocking.block_size, outs);
    const PlaneBuffer sums(outs, ins);
    for (int64_t group = begin; group < end; ++group) {
      bool has_started = false;
      blocking.for_each_block(group, group + 1, [&](int64_t first, int64_t count) {
        transform_tiles(kernels::transform_input, input, first, count, inputs.planes);
        transform_tiles(kernels::transform_output_gradient, output_gradient, first, count, gradients.planes);
        multiply_planes({.rows = static_cast<size_t>(outs),
                         .columns = static_cast<size_t>(ins),
                         .depth = static_cast<size_t>(count),
                         .a_row_stride = 1,
                         .a_depth_stride = gradients.planes.row_stride,
                         .accumulate = std::exchange(has_started, true)},
                        gradients.planes, inputs.planes, sums.planes);
      });
      float* const result = by_group.data_ptr<float>() + (group * by_group.stride(0));
      at::parallel_for(0, outs, 1, [&](int64_t first_out, int64_t last_out) {
        for (int64_t out = first_out; out < last_out; ++out) {
          kernels::restore_kernel_gradient(sums.planes.from_row(out), ins, result + (out * kTaps * ins));
        }
      });
    }
  });
  at::Tensor total = by_group[0];
  for (int64_t group = 1; group < blocking.groups; ++group) total = total + by_group[group];
  return total.permute({0, 3, 1, 2});
}

struct WinogradConv : torch::autograd::Function<WinogradConv> {
  static at::Tensor forward(torch::autograd::AutogradContext* context, const at::Tensor& input,
                            const at::Tensor& weight) {
    context->save_for_backward({input, weight});
    return convolve(input, forward_kernels(weight), weight.size(0));
  }

  static torch::autograd::variable_list backward(torch::autograd::AutogradContext* context,
                                                 const torch::autograd::variable_list& output_gradients) {
    const auto saved = context->get_saved_variables();
    const at::Tensor& input = saved[0];
    const at::Tensor gradient = channels_last(output_gradients[0]);
    at::Tensor of_weight = context->needs_input_grad(1) ? weight_gradient(input, gradient) : at::Tensor();
    return {context->needs_input_grad(0) ? convolve(gradient, backward_kernels(saved[1]), input.size(1))
                                         : at::Tensor(),
            std::move(of_weight)};
  }
};

}  // namespace

bool suits_winograd(const at::Tensor& input, const Conv& conv) {
  const ConvShape& shape = conv.shape();
  const bool applies =
      both_are(shape.kernel, 3) && both_are(shape.stride, 1) && both_are(shape.dilation, 1) &&
      both_are(shape.effective_padding(), 1) && shape.groups == 1 && shape.in_channels % kMultiple == 0 &&
      shape.out_channels % kMultiple == 0 && input.dim() == 4 && input.size(1) == shape.in_channels &&
      is_cpu_float(input) && is_cpu_float(conv.weight) && !at::autocast::is_autocast_enabled(at::kCPU);
  if (!applies) return false;
  // Transforming the kernels needs enough tiles to pay for it, and tiles must not lie mostly outside the
  // image.
  const int64_t tiles = count_tiles(input);
  return tiles >= 32 && input.numel() / input.size(1) >= 6 * tiles;
}

at::Tensor winograd_conv(const at::Tensor& input, const at::Tensor& weight) {
  return WinogradConv::apply(channels_last(input), channels_last(weight));
}

}  // namespace dtengine
