#include "dtengine/layers/channels.h"

#include <ATen/ATen.h>
#include <ATen/record_function.h>

#include "dtengine/error.h"
#include "dtengine/layers/functional.h"
#include "dtengine/text.h"
#include "layers/tensor_traits.h"
#include "tuned/channel_shuffle.h"
#include "tuned/gated_sum.h"

namespace dtengine {
namespace {

/// Refuses maps that cannot lie side by side.
int64_t count_channels(at::TensorList maps) {
  if (maps.empty()) throw Error("an operation on channels needs at least one map");
  int64_t channels = 0;
  for (const at::Tensor& map : maps) {
    if (map.dim() != 4 || map.size(0) != maps[0].size(0) || map.sizes().slice(2) != maps[0].sizes().slice(2))
      throw Error(concat("maps of ", maps[0].sizes(), " and ", map.sizes(),
                         " must be [N, C, H, W], and differ only in their channels"));
    channels += map.size(1);
  }
  return channels;
}

bool suit_tuned_kernels(at::TensorList maps) {
  return std::ranges::all_of(maps, [&](const at::Tensor& map) {
    return suits_tuned_kernels(map) && map.scalar_type() == maps[0].scalar_type();
  });
}

/// It keeps the channels innermost.
at::Tensor shuffle_with_aten(at::TensorList maps, int64_t groups) {
  std::vector<at::Tensor> pixels(maps.size());
  std::ranges::transform(maps, pixels.begin(),
                         [](const at::Tensor& map) { return map.permute({0, 2, 3, 1}); });
  const bool each_is_a_group =
      std::cmp_equal(maps.size(), groups) &&
      std::ranges::all_of(maps, [&](const at::Tensor& map) { return map.size(1) == maps[0].size(1); });
  const at::Tensor shuffled =
      each_is_a_group
          ? at::stack(pixels, -1)
          : (maps.size() == 1 ? pixels[0] : at::cat(pixels, 3)).unflatten(3, {groups, -1}).transpose(3, 4);
  return shuffled.flatten(3).permute({0, 3, 1, 2});
}

std::vector<at::Tensor> cut_channels(const at::Tensor& map, int64_t width) {
  return map.size(1) == width ? std::vector{map} : map.split(width, 1);
}

at::Tensor gated_sum_with_aten(at::TensorList maps, int64_t width, const GateFunction& gate,
                               const at::Tensor& residual) {
  const auto add_splits = [&](at::Tensor& sum, const at::Tensor& map) {
    for (const at::Tensor& split : cut_channels(map, width)) sum = sum.defined() ? sum + split : split;
  };
  at::Tensor means;
  for (const at::Tensor& map : maps) add_splits(means, global_average_pool(map));
  const at::Tensor weights = gate(means);
  at::Tensor sum = residual;
  int64_t first = 0;
  for (const at::Tensor& map : maps) {
    const at::Tensor own = maps.size() == 1 ? weights : weights.narrow(1, first, map.size(1));
    if (map.size(1) == width) {
      sum = scale_and_add(map, own, sum);
    } else {
      add_splits(sum, scale_and_add(map, own));
    }
    first += map.size(1);
  }
  return sum;
}

}  // namespace

at::Tensor join_channels(at::TensorList maps) {
  RECORD_USER_SCOPE("join_channels");
  count_channels(maps);
  return suit_tuned_kernels(maps) ? tuned::shuffle_channels(maps, 1, 1).front() : at::cat(maps, 1);
}

std::vector<at::Tensor> shuffle_channels(at::TensorList maps, int64_t groups, int64_t pieces) {
  RECORD_USER_SCOPE("shuffle_channels");
  const int64_t channels = count_channels(maps);
  if (groups < 1 || pieces < 1 || channels % groups != 0 || channels % pieces != 0)
    throw Error(concat(channels, " channels cannot be shuffled in ", groups, " groups and cut into ", pieces,
                       " pieces: both numbers must divide the channels"));
  if (suit_tuned_kernels(maps)) return tuned::shuffle_channels(maps, groups, pieces);
  return cut_channels(shuffle_with_aten(maps, groups), channels / pieces);
}

at::Tensor gated_sum(at::TensorList maps, int64_t width, const GateFunction& gate, const Epilogue& epilogue) {
  const int64_t channels = count_channels(maps);
  for (const at::Tensor& map : maps) {
    if (width < 1 || map.size(1) % width != 0)
      throw Error(concat("a map of ", map.size(1), " channels cannot be cut into splits of ", width));
  }
  const GateFunction checked_gate = [&](const at::Tensor& means) {
    at::Tensor weights = gate(means);
    const std::array<int64_t, 4> sizes = {means.size(0), channels, 1, 1};
    if (weights.sizes() != at::IntArrayRef(sizes))
      throw Error(concat("a gate must give weights of ", at::IntArrayRef(sizes), ", not ", weights.sizes()));
    return weights;
  };
  if (suit_tuned_kernels(maps)) return tuned::gated_sum(maps, width, checked_gate, epilogue);
  return Epilogue{.activation = epilogue.activation}.apply(
      gated_sum_with_aten(maps, width, checked_gate, epilogue.residual));
}

}  // namespace dtengine
