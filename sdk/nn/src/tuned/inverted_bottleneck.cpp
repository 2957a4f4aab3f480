// The expanded map is never stored: a few of its rows and channels at a time go from the GEMM into the
// depthwise stream. The stream sums its results for the gate, and the projection scales them as it reads.
//
// A few images at a time go through all stages, so that the map between the stages stays in cache. Threads
// take whole images while there are enough, and then never wait for each other.
#include "tuned/inverted_bottleneck.h"

#include <ATen/record_function.h>

#include "kernels/depthwise_stream.h"
#include "tuned/pointwise_inference.h"
#include "tuned/sweeps.h"

namespace dtengine::tuned {
namespace {
namespace bottleneck {

constexpr int64_t kPixelsInStep = 256;
constexpr int64_t kRowsInBand = 14;  // The rows that two bands share are expanded twice.
constexpr int64_t kChannelsInSlice = 4 * kLine;
constexpr int64_t kValuesInGroup = int64_t{192} * 1024;

size_t place_of_depthwise(const ChainPlan& plan) {
  return plan.layers[0].branches[0].shape.groups == 1 ? 1 : 0;
}

/// For the channels from `first` on.
kernels::ChannelAffine from_channel(kernels::ChannelAffine function, int64_t first) {
  for (const float** numbers : {&function.mean, &function.scale, &function.bias}) *numbers += first;
  return function;
}

/// [taps, channels]
std::shared_ptr<const at::Tensor> kernel_by_taps(const Branch& branch) {
  static constexpr char kByTaps = 0;
  return derived_from_weight<at::Tensor>(branch, &kByTaps,
                                         [&] { return branch.weight.flatten(1).t().contiguous(); });
}

/// The expansion, if there is one, and the depthwise layer. Each image is cut into bands of rows by its shape
/// alone, since each band has its own sums. Threads may share a band's channels in any way.
class Streams {
 public:
  Streams(const ChainPlan& plan, std::span<const Layer> layers, const at::Tensor& input)
      : input_(images_of(input)),
        place_(place_of_depthwise(plan)),
        channels_(plan.layers[place_].output_sizes[1]),
        kernel_(kernel_by_taps(layers[place_].branches[0])),
        function_(fixed_function(layers[place_].branches[0], channels_)),
        ending_(function_->with(plan.layers[place_].ending())),
        window_(forward_window(plan.layers[place_].branches[0].shape, input.sizes())),
        bands_(std::max<int64_t>(window_.down.positions / kRowsInBand, 1)),
        steps_(at::divup(at::divup(window_.down.positions, bands_),
                         std::max<int64_t>(kPixelsInStep / (input_.width * window_.down.stride), 1))),
        rows_in_step_(at::divup(window_.down.positions, bands_ * steps_)),
        ring_(window_, input_.height, rows_in_step_) {
    if (place_ > 0) expansion_.emplace(layers[0].branches[0], plan.layers[0], input_.data.element);
  }

  int64_t bands() const { return bands_; }

  /// Fills `output` from the images from `first_image` on. `sums` is null, or [images, bands, channels] of
  /// zeros.
  void run(int64_t first_image, const kernels::Images& output, float* sums) const {
    const int64_t panels = at::divup(channels_, kLine);
    at::parallel_for(0, output.count * bands_ * panels, 1, [&](int64_t begin, int64_t end) {
      const int64_t ring_size = ring_.size(steps_ == 1 ? kLine : std::min(kChannelsInSlice, channels_));
      const int64_t expanded_size = expansion_ ? ring_.slots * input_.width * kChannelsInSlice : 0;
      const at::Tensor storage = at::empty({ring_size + expanded_size}, at::kFloat);
      auto* const room = storage.data_ptr<float>();
      std::fill_n(room, ring_size, 0.0F);
      while (begin < end) {
        const auto [band, panel] = std::div(begin, panels);
        const int64_t count = std::min({end - begin, panels - panel, kChannelsInSlice / kLine});
        const Slice slice{.image = first_image + (band / bands_),
                          .band = band % bands_,
                          .first = panel * kLine,
                          .channels = std::min(count * kLine, channels_ - (panel * kLine)),
                          .output = output.pixel(band / bands_, 0, 0) + (panel * kLine),
                          .sums = sums != nullptr ? sums + (band * channels_) + (panel * kLine) : nullptr};
        stream(slice, room, room + ring_size);
        begin += count;
      }
    });
  }

 private:
  /// Some channels of one band.
  struct Slice {
    int64_t image;
    int64_t band;
    int64_t first;
    int64_t channels;
    Values output;  ///< At the image's first pixel.
    float* sums;
  };

  void stream(const Slice& slice, float* room, float* expanded) const {
    const auto& [down, across] = window_;
    const kernels::ChannelAffine before =
        expansion_ ? from_channel(expansion_->ending(), slice.first) : kernels::ChannelAffine();
    kernels::DepthwiseStep step{.window = window_,
                                .ring = ring_,
                                .room = room,
                                .is_whole_stream = steps_ == 1,
                                .channels = slice.channels,
                                .source_height = input_.height,
                                .source_width = input_.width,
                                .before = expansion_ ? &before : nullptr,
                                .kernel = kernel_->const_data_ptr<float>() + slice.first,
                                .kernel_stride = channels_,
                                .after = from_channel(ending_, slice.first),
                                .sums = slice.sums};
    for (int64_t i = slice.band * steps_; i < (slice.band + 1) * steps_; ++i) {
      step.first_row = down.positions * i / (bands_ * steps_);
      step.rows = (down.positions * (i + 1) / (bands_ * steps_)) - step.first_row;
      if (step.rows == 0) continue;
      const int64_t top = (step.first_row * down.stride) + down.origin;
      step.first_new_row = std::clamp(top, step.end_row, input_.height);
      step.end_row =
          std::clamp(top + ((step.rows - 1) * down.stride) + down.taps, step.first_new_row, input_.height);
      const Values pixels = input_.pixel(slice.image, step.first_new_row, 0);
      step.source = {pixels + slice.first, input_.channels};
      if (expansion_) step.source = {expanded, at::divup(slice.channels, kLine) * kLine};
      if (const int64_t count = (step.end_row - step.first_new_row) * input_.width; expansion_ && count > 0) {
        kernels::Gemm product =
            expansion_->product({pixels, input_.channels}, count, {{}, step.source.stride})
                .with_columns(slice.first, slice.channels);
        product.c = expanded;
        kernels::multiply(product);
      }
      step.destination = {slice.output + (step.first_row * across.positions * channels_), channels_};
      kernels::stream_depthwise(step);
    }
  }

  kernels::Images input_;
  size_t place_;
  int64_t channels_;
  std::optional<FixedPointwise> expansion_;
  std::shared_ptr<const at::Tensor> kernel_;
  std::shared_ptr<const ChannelFunction> function_;
  kernels::ChannelAffine ending_;
  kernels::Window window_;
  int64_t bands_;
  int64_t steps_;  ///< In each band.
  int64_t rows_in_step_;
  kernels::RowRing ring_;
};

/// All stages. It is made on the calling thread, which alone knows the FixedWeights.
class Pipeline {
 public:
  Pipeline(const ChainPlan& plan, std::span<const Layer> layers, const Gate* gate, const at::Tensor& input)
      : streams_(plan, layers, input), has_hard_gate_(gate != nullptr && gate->is_hard) {
    const std::vector<int64_t>& sizes = plan.layers[place_of_depthwise(plan)].output_sizes;
    map_ = {.height = sizes[2], .width = sizes[3], .channels = sizes[1]};
    for (size_t i = 0; gate != nullptr && i < gate->layers.size(); ++i)
      gate_.emplace_back(gate->layers[i].branches[0], plan.gate[i], Element::kFloat);
    if (place_of_depthwise(plan) + 1 < layers.size())
      projection_.emplace_back(layers.back().branches[0], plan.layers.back(), values_of(input).element);
  }

  int64_t images_in_group() const {
    return std::max<int64_t>(kValuesInGroup / (map_.height * map_.width * map_.channels), 1);
  }

  /// Computes `count` images from `first` on. `residual` may be null.
  void run(int64_t first, int64_t count, Values residual, const kernels::Images& output) const {
    const int64_t pixels = map_.height * map_.width;
    const Values result = output.pixel(first * pixels);
    kernels::Images map = map_;
    map.count = count;
    map.data = result;
    if (projection_.empty()) return streams_.run(first, map, nullptr);
    const at::Tensor storage =
        at::empty({Scratch::cells_for(count * pixels * map.channels, result.element)}, at::kFloat);
    map.data.data = storage.data_ptr();
    std::vector<float> sums(gate_.empty() ? 0 : count * streams_.bands() * map.channels);
    streams_.run(first, map, gate_.empty() ? nullptr : sums.data());
    const std::vector<float> factors = gate_.empty() ? std::vector<float>() : factors_from(sums, count);
    infer_pointwise(projection_,
                    {.stored = map.data,
                     .pixels = count * pixels,
                     .factors = gate_.empty() ? nullptr : factors.data(),
                     .pixels_in_image = pixels},
                    residual + (first * pixels * output.channels), result);
  }

 private:
  /// Gives [images, channels], from the sums of each image's bands.
  std::vector<float> factors_from(std::span<const float> sums, int64_t images) const {
    const int64_t channels = map_.channels;
    std::vector<float> means(images * channels);
    for (int64_t band = 0; band < images * streams_.bands(); ++band) {
      float* const totals = means.data() + (band / streams_.bands() * channels);
      for (int64_t c = 0; c < channels; ++c) totals[c] += sums[(band * channels) + c];
    }
    const auto pixels = static_cast<float>(map_.height * map_.width);
    for (float& total : means) total /= pixels;
    std::vector<float> factors(means.size());
    infer_pointwise(gate_, {.stored = means.data(), .pixels = images}, {}, factors.data());
    kernels::apply_sigmoid(factors.data(), std::ssize(factors), has_hard_gate_);
    return factors;
  }

  Streams streams_;
  bool has_hard_gate_;
  kernels::Images map_;  ///< The sizes of what the depthwise layer gives.
  std::vector<FixedPointwise> gate_;
  std::vector<FixedPointwise> projection_;  ///< One layer, or none.
};

bool suits_depthwise(std::span<const Branch> branches, at::IntArrayRef input_sizes) {
  if (branches.size() != 1 || branches[0].shape == nullptr || uses_batch(branches[0])) return false;
  const ConvShape& shape = *branches[0].shape;
  return shape.groups == shape.in_channels && shape.groups == shape.out_channels &&
         kernels::can_stream(forward_window(shape, input_sizes));
}

}  // namespace bottleneck
}  // namespace

bool suits_inverted_bottleneck(const ChainPlan& plan, std::span<const Layer> layers, const Gate* gate,
                               const at::Tensor& input) {
  const size_t place = bottleneck::place_of_depthwise(plan);
  if (plan.join || place == layers.size() || layers.size() > place + 2 ||
      !bottleneck::suits_depthwise(layers[place].branches, input.sizes()))
    return false;
  const Element element = values_of(input).element;
  if (place > 0 && !FixedPointwise::suits(layers.front().branches, element)) return false;
  if (place + 1 == layers.size()) return gate == nullptr && !plan.layers.back().has_residual;
  if (!FixedPointwise::suits(layers.back().branches, element)) return false;
  return gate == nullptr ||
         (!plan.gate.empty() && plan.gate.back().output_sizes[1] == plan.layers[place].output_sizes[1] &&
          std::ranges::all_of(gate->layers, [](const Layer& layer) {
            return FixedPointwise::suits(layer.branches, Element::kFloat);
          }));
}

at::Tensor infer_inverted_bottleneck(const ChainPlan& plan, std::span<const Layer> layers, const Gate* gate,
                                     const at::Tensor& input, const at::Tensor& residual) {
  // In a profile, the depthwise layer stands for all.
  const std::string& label = plan.layers[bottleneck::place_of_depthwise(plan)].label;
  at::RecordFunction scope(at::RecordScope::USER_SCOPE);
  if (scope.isActive() && !label.empty()) scope.before(label);
  const bottleneck::Pipeline pipeline(plan, layers, gate, input);
  at::Tensor output = new_images(plan.layers.back().output_sizes, input);
  const int64_t threads = at::get_num_threads();
  const int64_t each = input.size(0) / threads;
  const int64_t group = pipeline.images_in_group();
  const int64_t groups = threads * at::divup(each, group);
  std::atomic<int64_t> next = 0;
  at::parallel_for(0, std::min(threads, groups), 1, [&](int64_t /*begin*/, int64_t /*end*/) {
    for (int64_t i = next++; i < groups; i = next++) {
      const int64_t first = each * threads * i / groups;
      pipeline.run(first, (each * threads * (i + 1) / groups) - first, values_of(residual),
                   images_of(output));
    }
  });
  for (int64_t first = each * threads; first < input.size(0); first += group * threads)
    pipeline.run(first, std::min(group * threads, input.size(0) - first), values_of(residual),
                 images_of(output));
  return output;
}

}  // namespace dtengine::tuned
