#include "tuned/channel_shuffle.h"

#include <torch/csrc/autograd/custom_function.h>

#include "kernels/channel_mixing.h"
#include "kernels/im2col.h"
#include "layers/tensor_traits.h"

namespace dtengine::tuned {
namespace {
namespace shuffling {

using torch::autograd::AutogradContext;
using torch::autograd::variable_list;

constexpr int64_t kValuesInFirstCache = 3072;

at::Tensor with_channels(const at::Tensor& like, int64_t channels) {
  return new_images({like.size(0), channels, like.size(2), like.size(3)}, like);
}

/// A few pixels, by way of two rows of `room`.
void deal_run(const PixelSource& source, int64_t groups, std::span<const at::Tensor> pieces, PixelRange run,
              const Scratch& room) {
  const int64_t channels = source.images.size(1);
  const bool shuffles = groups > 1 && groups < channels;
  const Values last = pieces.size() == 1 ? from_pixel(pieces[0], run.first) : room.values(1);
  Values rows = shuffles ? room.values(0) : last;
  if (source.is_stored() && (shuffles || pieces.size() > 1)) {
    rows = from_pixel(source.images, run.first);
  } else {
    source.copy(run.first, run.count(), rows, channels);
  }
  if (shuffles) kernels::shuffle_rows(std::exchange(rows, last), run.count(), channels, groups, last);
  if (pieces.size() == 1) return;
  for (const at::Tensor& piece : pieces) {
    const int64_t width = piece.size(1);
    kernels::copy_rows(rows, channels, run.count(), width, from_pixel(piece, run.first), width);
    rows = rows + width;
  }
}

struct Shuffle : torch::autograd::Function<Shuffle> {
  static variable_list forward(AutogradContext* context, at::TensorList maps, int64_t groups,
                               int64_t pieces) {
    const PixelSource source = side_by_side(maps);
    std::vector<int64_t> widths(maps.size());
    std::ranges::transform(maps, widths.begin(), [](const at::Tensor& map) { return map.size(1); });
    context->saved_data["widths"] = std::move(widths);
    context->saved_data["groups_that_undo"] = source.images.size(1) / groups;
    return deal_channels(source, groups, pieces);
  }

  static variable_list backward(AutogradContext* context, const variable_list& of_pieces) {
    refuse_second_derivative();
    variable_list of_maps;
    for (const int64_t width : context->saved_data["widths"].toIntVector())
      of_maps.push_back(with_channels(of_pieces[0], width));
    deal_channels(side_by_side(of_pieces), context->saved_data["groups_that_undo"].toInt(), of_maps);
    of_maps.resize(of_maps.size() + 2);
    return of_maps;
  }
};

}  // namespace shuffling
}  // namespace

PixelSource side_by_side(std::span<const at::Tensor> maps) {
  std::vector<PixelSource> parts;
  parts.reserve(maps.size());
  for (const at::Tensor& map : maps) parts.push_back({.images = channels_last(map)});
  return parts.size() == 1 ? parts.front() : PixelSource::joined(std::move(parts));
}

void deal_channels(const PixelSource& source, int64_t groups, std::span<const at::Tensor> pieces,
                   const Finish& finish) {
  const int64_t channels = source.images.size(1);
  const int64_t run = at::divup(shuffling::kValuesInFirstCache, channels);
  pixel_blocks(source.images).share_parts([&](const Partition::Share& share) {
    const Scratch room(2, run * channels, values_of(source.images).element);
    share.for_each_block([&](int64_t part, int64_t first, int64_t count) {
      for (int64_t start = first; start < first + count; start += run)
        shuffling::deal_run(source, groups, pieces, {start, std::min(start + run, first + count)}, room);
      if (finish) finish(part, first, count);
    });
  });
}

std::vector<at::Tensor> deal_channels(const PixelSource& source, int64_t groups, int64_t pieces) {
  std::vector<at::Tensor> filled(pieces);
  for (at::Tensor& piece : filled)
    piece = shuffling::with_channels(source.images, source.images.size(1) / pieces);
  deal_channels(source, groups, filled);
  return filled;
}

std::vector<at::Tensor> shuffle_channels(at::TensorList maps, int64_t groups, int64_t pieces) {
  return shuffling::Shuffle::apply(maps, groups, pieces);
}

}  // namespace dtengine::tuned
