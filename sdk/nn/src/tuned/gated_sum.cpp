// Two autograd nodes, with the gate's own between them. The maps' gradient has a term from each, and to write
// it in one pass, the later node leaves its term to the earlier: it hands back the sum's gradient as it is,
// as that of a token which the earlier one gave it.
#include "tuned/gated_sum.h"

#include <ATen/record_function.h>
#include <torch/csrc/autograd/custom_function.h>

#include "kernels/channel_mixing.h"
#include "layers/tensor_traits.h"
#include "tuned/pixel_source.h"

namespace dtengine::tuned {
namespace {
namespace gating {

using torch::autograd::AutogradContext;
using torch::autograd::variable_list;

/// Pixels of one image.
struct Run {
  int64_t image = 0;
  int64_t index = 0;  ///< Among all runs.
  int64_t first = 0;
  int64_t count = 0;
};

/// The maps' splits, in runs that stay in cache while each split has its turn.
class Splits {
 public:
  Splits(at::TensorList maps, int64_t width)
      : maps_(maps), width_(width), images_(maps[0].size(0)), area_(maps[0].size(2) * maps[0].size(3)) {
    for (const at::Tensor& map : maps) channels_ += map.size(1);
    runs_ = at::divup(area_, std::max<int64_t>(int64_t{16} * 1024 / channels_, 16));
  }

  int64_t channels() const { return channels_; }

  /// Calls visit(run, split, the split's first channel among all). It fetches `other` ahead with the maps.
  template <class Visit>
  void for_each(const at::Tensor& other, const Visit& visit) const {
    Partition(images_ * runs_, 1).for_each_block([&](int64_t /*part*/, int64_t index, int64_t /*count*/) {
      const auto [image, within] = std::div(index, runs_);
      const int64_t start = area_ * within / runs_;
      const Run run{image, index, (image * area_) + start, (area_ * (within + 1) / runs_) - start};
      prefetch_pixels(other, run.first + run.count, run.count);
      for (const at::Tensor& map : maps_) prefetch_pixels(map, run.first + run.count, run.count);
      int64_t channel = 0;
      for (const at::Tensor& map : maps_) {
        for (int64_t c = 0; c < map.size(1); c += width_, channel += width_)
          visit(run, kernels::Split{from_pixel(map, run.first) + c, run.count, width_, map.size(1)}, channel);
      }
    });
  }

  /// For each image, the sums of the splits times `factors`, if those are defined. With as many `columns` as
  /// a split has, the splits are added up too. `prepare` may write a run's factors just before they are read.
  at::Tensor sums(const at::Tensor& factors, int64_t columns, float scale,
                  const std::function<void(const Run&)>& prepare = nullptr) const {
    const at::Tensor by_run = at::zeros({images_ * runs_, columns}, at::kFloat);
    auto* const terms = by_run.data_ptr<float>();
    for_each(factors, [&](const Run& run, const kernels::Split& split, int64_t channel) {
      if (channel == 0 && prepare) prepare(run);
      kernels::sum_split(split, from_pixel(factors, run.first),
                         terms + (run.index * columns) + (channel % columns));
    });
    at::Tensor totals = at::zeros({images_, columns, 1, 1}, at::kFloat);
    for (int64_t run = 0; run < images_ * runs_; ++run) {
      float* const total = totals.data_ptr<float>() + (run / runs_ * columns);
      for (int64_t c = 0; c < columns; ++c) total[c] += terms[(run * columns) + c] * scale;
    }
    return totals;
  }

 private:
  at::TensorList maps_;
  int64_t width_;
  int64_t images_;
  int64_t area_;
  int64_t channels_ = 0;
  int64_t runs_ = 0;  ///< In an image.
};

struct Shared : torch::CustomClassHolder {
  std::vector<int64_t> widths;  ///< Of the maps.
  at::Tensor weights;           ///< Once the gate has given them.
};

float share_of_pixel(const at::Tensor& images) {
  return 1 / static_cast<float>(images.size(2) * images.size(3));
}

/// Gives the means and the token.
struct Squeeze : torch::autograd::Function<Squeeze> {
  static variable_list forward(AutogradContext* context, at::TensorList maps, int64_t width,
                               const c10::intrusive_ptr<Shared>& shared) {
    RECORD_USER_SCOPE("squeeze");
    context->saved_data["shared"] = at::IValue::make_capsule(shared);
    const at::Tensor& x = maps[0];
    return {Splits(maps, width).sums({}, width, share_of_pixel(x)),
            at::empty_strided({x.size(0), width, x.size(2), x.size(3)}, {0, 0, 0, 0}, x.scalar_type())};
  }

  static variable_list backward(AutogradContext* context, const variable_list& output_gradients) {
    refuse_second_derivative();
    const auto shared = c10::static_intrusive_pointer_cast<Shared>(context->saved_data["shared"].toCapsule());
    const bool may_overwrite = is_unshared(output_gradients[1]);
    const at::Tensor dy = channels_last(output_gradients[1]);
    const int64_t width = dy.size(1);
    const at::Tensor offsets = (output_gradients[0] * share_of_pixel(dy)).contiguous();
    variable_list of_maps;
    for (const int64_t channels : shared->widths) {
      const bool is_only_split = shared->widths.size() == 1 && channels == width;
      of_maps.push_back(is_only_split && may_overwrite
                            ? dy
                            : new_images({dy.size(0), channels, dy.size(2), dy.size(3)}, dy));
    }
    const Splits splits(of_maps, width);
    const auto* const weights = shared->weights.const_data_ptr<float>();
    splits.for_each(of_maps[0].is_same(dy) ? at::Tensor() : dy,
                    [&](const Run& run, const kernels::Split& split, int64_t channel) {
                      kernels::spread_to_split(from_pixel(dy, run.first),
                                               weights + (run.image * splits.channels()) + channel,
                                               offsets.const_data_ptr<float>() + (run.image * width), split);
                    });
    of_maps.resize(of_maps.size() + 2);
    return of_maps;
  }
};

struct Excite : torch::autograd::Function<Excite> {
  /// The inputs are the token, the weights and any residual. The maps are no inputs to autograd.
  static at::Tensor forward(AutogradContext* context, at::TensorList inputs, const variable_list* maps,
                            bool rectifies) {
    RECORD_USER_SCOPE("excite");
    const at::Tensor residual = inputs.size() > 2 ? inputs[2] : at::Tensor();
    at::Tensor y = new_images(inputs[0].sizes(), inputs[0]);
    const Splits splits(*maps, y.size(1));
    const auto* const weights = inputs[1].const_data_ptr<float>();
    splits.for_each(y, [&](const Run& run, const kernels::Split& split, int64_t channel) {
      const Values sum = from_pixel(y, run.first);
      kernels::weigh_split(split, weights + (run.image * splits.channels()) + channel,
                           channel == 0 ? from_pixel(residual, run.first) : sum, sum);
      if (rectifies && channel + split.width == splits.channels())
        kernels::rectify(sum, sum, run.count * split.width, sum);
    });
    variable_list saved = *maps;
    saved.push_back(rectifies ? y : at::Tensor());
    context->save_for_backward(std::move(saved));
    context->saved_data["has_residual"] = residual.defined();
    return y;
  }

  static variable_list backward(AutogradContext* context, const variable_list& output_gradients) {
    refuse_second_derivative();
    const variable_list saved = context->get_saved_variables();
    const at::Tensor& y = saved.back();
    const bool may_overwrite = is_unshared(output_gradients[0]);
    const at::Tensor dy = channels_last(output_gradients[0]);
    const at::Tensor g = !y.defined() || may_overwrite ? dy : new_images(dy.sizes(), dy);
    const auto pass_relu = [&](const Run& run) {
      if (!y.defined()) return;
      kernels::rectify(from_pixel(y, run.first), from_pixel(dy, run.first), run.count * g.size(1),
                       from_pixel(g, run.first));
    };
    const Splits splits(at::TensorList(saved).slice(0, saved.size() - 1), g.size(1));
    variable_list gradients = {g, splits.sums(g, splits.channels(), 1, pass_relu)};
    if (context->saved_data["has_residual"].toBool()) gradients.push_back(g);
    gradients.resize(gradients.size() + 2);
    return gradients;
  }
};

}  // namespace gating
}  // namespace

at::Tensor gated_sum(at::TensorList maps, int64_t width, const GateFunction& gate, const Epilogue& epilogue) {
  const at::Tensor& residual = epilogue.residual;
  const auto shared = c10::make_intrusive<gating::Shared>();
  std::vector<at::Tensor> images;
  images.reserve(maps.size());
  for (const at::Tensor& map : maps) {
    images.push_back(channels_last(map));
    shared->widths.push_back(map.size(1));
  }
  const std::vector<at::Tensor> squeezed = gating::Squeeze::apply(at::TensorList(images), width, shared);
  const at::Tensor& token = squeezed[1];
  std::vector inputs = {token, gate(squeezed[0].to(token.scalar_type())).to(at::kFloat).contiguous()};
  shared->weights = inputs[1].detach();
  const bool adds_residual = residual.defined() && residual.is_cpu() && residual.sizes() == token.sizes() &&
                             residual.scalar_type() == token.scalar_type();
  // What the pass cannot do follows it.
  Epilogue rest = epilogue;
  if (adds_residual) inputs.push_back(channels_last(std::exchange(rest.residual, {})));
  const bool rectifies = !rest.residual.defined() && rest.activation == Activation::kRelu;
  if (rectifies) rest.activation = Activation::kNone;
  return rest.apply(gating::Excite::apply(at::TensorList(inputs), &images, rectifies));
}

}  // namespace dtengine::tuned
