// The expanded map is never stored: a few of its rows and channels at a time go from the GEMM into the
// depthwise stream. The stream sums its results for the gate, and the projection scales them as it reads.
//
// A few images at a time go through all stages, so that the map between the stages stays in cache. Threads
// take whole images while there are enough, and then never wait for each other.
#include "tuned/inverted_bottleneck.h"

#include "kernels/depthwise_stream.h"
#include "kernels/row_passes.h"
#include "layers/tensor_traits.h"
#include "tuned/fixed_weights.h"
#include "tuned/gemm_operands.h"
#include "tuned/sweeps.h"

namespace dtengine::tuned {
namespace {
namespace bottleneck {

constexpr int64_t kPixelsInStep = 256;
constexpr int64_t kRowsInBand = 14;  // The rows that two bands share are expanded twice.
constexpr int64_t kChannelsInSlice = 4 * kLine;
constexpr int64_t kValuesInGroup = int64_t{128} * 1024;

bool is_plain_pointwise(const ConvShape& shape) {
  return shape.groups == 1 && both_are(shape.kernel, 1) && both_are(shape.stride, 1) &&
         both_are(shape.effective_padding(), 0) && both_are(shape.end_padding, 0);
}

bool is_fixed_convolution(const Layer& layer) {
  return layer.branches.size() == 1 && layer.branches[0].shape != nullptr && !uses_batch(layer.branches[0]);
}

size_t place_of_depthwise(const ChainPlan& plan) {
  return plan.layers[0].branches[0].shape.groups == 1 ? 1 : 0;
}

/// A layer's function, kept alive for the passes that point into it.
class Ending {
 public:
  Ending(const Layer& layer, const LayerPlan& plan)
      : function_(fixed_function(layer.branches[0], plan.output_sizes[1])),
        whole_(function_->with(plan.ending())) {}

  /// For the channels from `first` on.
  kernels::ChannelAffine from(int64_t first) const {
    kernels::ChannelAffine part = whole_;
    for (const float** numbers : {&part.mean, &part.scale, &part.bias}) *numbers += first;
    return part;
  }

 private:
  std::shared_ptr<const ChannelFunction> function_;
  kernels::ChannelAffine whole_;
};

/// A layer's weight in the form that its stage takes, and its function.
template <class Weight>
struct Stage {
  std::shared_ptr<const Weight> weight;
  Ending ending;
};

template <class Weight, class Prepare>
Stage<Weight> stage_of(const Layer& layer, const LayerPlan& plan, const void* purpose,
                       const Prepare& prepare) {
  const Branch& branch = layer.branches[0];
  const auto derive = [&] { return prepare(branch.weight); };
  return {branch.weight_is_temporary ? std::make_shared<const Weight>(derive())
                                     : derived_from<Weight>(branch.weight, purpose, derive),
          Ending(layer, plan)};
}

Stage<Panels> pointwise_stage(const Layer& layer, const LayerPlan& plan, Element factors) {
  static constexpr std::array<char, 2> kPurposes{};
  return stage_of<Panels>(layer, plan, &kPurposes.at(static_cast<size_t>(factors)),
                          [&](const at::Tensor& any_weight) {
                            const at::Tensor weight = channels_last(any_weight);
                            Panels panels(weight.size(1), weight.size(0), factors);
                            panels.pack_transposed({values_of(weight), weight.size(1)}, weight.size(1));
                            return panels;
                          });
}

Stage<at::Tensor> depthwise_stage(const Layer& layer, const LayerPlan& plan) {
  static constexpr char kPurpose = 0;
  return stage_of<at::Tensor>(layer, plan, &kPurpose, [](const at::Tensor& weight) {
    return weight.reshape({weight.size(0), -1}).t().contiguous();
  });
}

/// The expansion, if there is one, and the depthwise layer. Each image is cut into bands of rows by its shape
/// alone, since each band has its own sums. Threads may share a band's channels in any way.
class Streams {
 public:
  Streams(const ChainPlan& plan, std::span<const Layer> layers, const at::Tensor& input)
      : input_(images_of(input)),
        place_(place_of_depthwise(plan)),
        channels_(plan.layers[place_].output_sizes[1]),
        depthwise_(depthwise_stage(layers[place_], plan.layers[place_])),
        window_(forward_window(plan.layers[place_].branches[0].shape, input.sizes())),
        bands_(std::max<int64_t>(window_.down.positions / kRowsInBand, 1)),
        steps_(at::divup(at::divup(window_.down.positions, bands_),
                         std::max<int64_t>(kPixelsInStep / (input_.width * window_.down.stride), 1))),
        rows_in_step_(at::divup(window_.down.positions, bands_ * steps_)),
        ring_(window_, input_.height, rows_in_step_) {
    if (place_ > 0) expansion_ = pointwise_stage(layers[0], plan.layers[0], input_.data.element);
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
        expansion_ ? expansion_->ending.from(slice.first) : kernels::ChannelAffine();
    kernels::DepthwiseStep step{.window = window_,
                                .ring = ring_,
                                .room = room,
                                .is_whole_stream = steps_ == 1,
                                .channels = slice.channels,
                                .source_height = input_.height,
                                .source_width = input_.width,
                                .before = expansion_ ? &before : nullptr,
                                .kernel = depthwise_.weight->const_data_ptr<float>() + slice.first,
                                .kernel_stride = channels_,
                                .after = depthwise_.ending.from(slice.first),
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
            expansion_->weight->product({pixels, input_.channels}, count, {{}, step.source.stride})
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
  std::optional<Stage<Panels>> expansion_;
  Stage<at::Tensor> depthwise_;
  kernels::Window window_;
  int64_t bands_;
  int64_t steps_;  ///< In each band.
  int64_t rows_in_step_;
  kernels::RowRing ring_;
};

/// A gate's layers, in float32.
class GateProducts {
 public:
  GateProducts(const ChainPlan& plan, const Gate& gate) : is_hard_(gate.is_hard) {
    for (size_t i = 0; i < gate.layers.size(); ++i) {
      stages_.push_back(pointwise_stage(gate.layers[i], plan.gate[i], Element::kFloat));
      widths_.push_back(plan.gate[i].output_sizes[1]);
    }
  }

  /// Gives [images, channels], from the sums of each image's bands.
  std::vector<float> factors(std::span<const float> sums, int64_t images, int64_t pixels) const {
    int64_t width = widths_.back();
    std::vector<float> x(images * width);
    const int64_t bands = std::ssize(sums) / std::ssize(x);
    for (int64_t band = 0; band < images * bands; ++band) {
      float* const totals = x.data() + (band / bands * width);
      for (int64_t c = 0; c < width; ++c) totals[c] += sums[(band * width) + c];
    }
    for (float& total : x) total /= static_cast<float>(pixels);
    for (size_t i = 0; i < stages_.size(); ++i) {
      std::vector<float> y(images * widths_[i]);
      const kernels::Gemm product =
          stages_[i].weight->product({x.data(), width}, images, {y.data(), widths_[i]});
      // A small product takes less time than the threads do to meet.
      (product.depth * product.columns >= kSharedWeights ? multiply_shared : kernels::multiply)(product);
      kernels::normalize(stages_[i].ending.from(0), y.data(), {}, std::ssize(y), y.data());
      x = std::move(y);
      width = widths_[i];
    }
    kernels::apply_sigmoid(x.data(), std::ssize(x), is_hard_);
    return x;
  }

 private:
  static constexpr int64_t kSharedWeights = int64_t{24} * 1024;

  bool is_hard_;
  std::vector<Stage<Panels>> stages_;
  std::vector<int64_t> widths_;
};

/// `factors` is [images, channels].
PixelSource gated(const at::Tensor& map, const std::vector<float>& factors) {
  return {.images = map, .compute = [x = images_of(map), &factors](int64_t first, int64_t pixels, Values to) {
            const int64_t in_image = x.height * x.width;
            for (int64_t done = 0; done < pixels;) {
              const auto [image, within] = std::div(first + done, in_image);
              const int64_t count = std::min(pixels - done, in_image - within);
              kernels::scale_rows(x.pixel(first + done), factors.data() + (image * x.channels), {}, count,
                                  x.channels, to + (done * x.channels));
              done += count;
            }
          }};
}

/// All stages. It is made on the calling thread, which alone knows the FixedWeights.
class Pipeline {
 public:
  Pipeline(const ChainPlan& plan, std::span<const Layer> layers, const Gate* gate, const at::Tensor& input)
      : streams_(plan, layers, input),
        map_sizes_(plan.layers[place_of_depthwise(plan)].output_sizes),
        last_(plan.layers.back().branches[0]) {
    if (gate != nullptr) gate_.emplace(plan, *gate);
    if (place_of_depthwise(plan) + 1 < layers.size())
      projection_ =
          stage_of<at::Tensor>(layers.back(), plan.layers.back(), last_.algorithm, last_.algorithm->prepare);
  }

  int64_t images_in_group() const {
    return std::max<int64_t>(kValuesInGroup / (map_sizes_[1] * map_sizes_[2] * map_sizes_[3]), 1);
  }

  void run(int64_t first, int64_t count, const at::Tensor& residual, const at::Tensor& whole_output) const {
    const at::Tensor output =
        count == whole_output.size(0) ? whole_output : whole_output.narrow(0, first, count);
    if (!projection_) return streams_.run(first, images_of(output), nullptr);
    const at::Tensor map = new_images({count, map_sizes_[1], map_sizes_[2], map_sizes_[3]}, output);
    std::vector<float> sums(gate_ ? count * streams_.bands() * map_sizes_[1] : 0);
    streams_.run(first, images_of(map), gate_ ? sums.data() : nullptr);
    const std::vector<float> factors =
        gate_ ? gate_->factors(sums, count, map_sizes_[2] * map_sizes_[3]) : std::vector<float>();
    const kernels::Images y = images_of(output);
    const Values added = from_pixel(residual, first * y.height * y.width);
    const kernels::ChannelAffine affine = projection_->ending.from(0);
    last_.algorithm->forward(last_.shape, gate_ ? gated(map, factors) : PixelSource{.images = map},
                             *projection_->weight, output,
                             [&](int64_t /*part*/, int64_t pixel, int64_t pixels) {
                               kernels::normalize(affine, y.pixel(pixel), added + (pixel * y.channels),
                                                  pixels * y.channels, y.pixel(pixel));
                             });
  }

 private:
  Streams streams_;
  const std::vector<int64_t>& map_sizes_;
  const BranchPlan& last_;
  std::optional<GateProducts> gate_;
  std::optional<Stage<at::Tensor>> projection_;
};

bool suits_gate(const ChainPlan& plan, const Gate& gate, int64_t channels) {
  return !plan.gate.empty() && plan.gate.back().output_sizes[1] == channels &&
         std::ranges::all_of(gate.layers, is_fixed_convolution) &&
         std::ranges::all_of(
             plan.gate, [](const LayerPlan& layer) { return is_plain_pointwise(layer.branches[0].shape); });
}

bool suits_expansion(const BranchPlan& plan, const at::Tensor& input) {
  // The GEMM reads the input where it lies.
  const bool reads_input =
      input.scalar_type() == at::kFloat || (bf16_unit() == Bf16Unit::kVector && input.size(1) % 2 == 0);
  return reads_input && is_plain_pointwise(plan.shape);
}

}  // namespace bottleneck
}  // namespace

bool suits_inverted_bottleneck(const ChainPlan& plan, std::span<const Layer> layers, const Gate* gate,
                               const at::Tensor& input) {
  if (plan.join || !std::ranges::all_of(layers, bottleneck::is_fixed_convolution)) return false;
  const size_t place = bottleneck::place_of_depthwise(plan);
  if (place == layers.size() || layers.size() > place + 2) return false;
  const ConvShape& shape = plan.layers[place].branches[0].shape;
  if (shape.groups != shape.in_channels || shape.groups != shape.out_channels ||
      !kernels::can_stream(forward_window(shape, input.sizes())) ||
      (place > 0 && !bottleneck::suits_expansion(plan.layers[0].branches[0], input)))
    return false;
  if (place + 1 == layers.size()) return gate == nullptr && !plan.layers.back().has_residual;
  const BranchPlan& last = plan.layers.back().branches[0];
  return last.shape.groups == 1 && !last.algorithm->is_external &&
         (gate == nullptr || bottleneck::suits_gate(plan, *gate, shape.groups));
}

at::Tensor infer_inverted_bottleneck(const ChainPlan& plan, std::span<const Layer> layers, const Gate* gate,
                                     const at::Tensor& input, const at::Tensor& residual) {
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
      pipeline.run(first, (each * threads * (i + 1) / groups) - first, residual, output);
    }
  });
  for (int64_t first = each * threads; first < input.size(0); first += group * threads)
    pipeline.run(first, std::min(group * threads, input.size(0) - first), residual, output);
  return output;
}

}  // namespace dtengine::tuned
