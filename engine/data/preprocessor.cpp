#include "engine/data/preprocessor.h"

#include <cmath>
#include "engine/data/fields.h"

namespace dtengine {
namespace {

template <class Kind>
bool is_a(const Plugin<Transform>& transform) {
  return dynamic_cast<const Kind*>(transform.object().get()) != nullptr;
}

Color mean_color(const std::vector<double>& mean) {
  Color color{};
  for (size_t c = 0; c < color.size() && !mean.empty(); ++c)
    color.at(c) = std::lround(255 * mean[c % mean.size()]);
  return color;
}

/// `part` covers the window, which is the whole picture if the window reaches past its edges.
void render(Window window, const PicturePart& part, int reduction, Image& result) {
  const Box area = part.from_picture.apply(Box::of(window.area));
  if (reduction > 1) return resample(*part.pixels, area, window.filter, result);
  window.area.top = static_cast<int>(area.top);
  window.area.left = static_cast<int>(area.left);
  window.render(*part.pixels, result);
}

}  // namespace

Preprocessor::Preprocessor(const DataOptions& options, Split split)
    : may_reduce_(split == Split::kTraining && options.fast_decode) {
  for (const auto& component : options.of(split).transforms) {
    if (!component.is_valid()) continue;  // It has been reported.
    const Plugin<Transform> transform = component.build({.mean_color = mean_color(options.normalize.mean)});
    if (is_a<MixingTransform>(transform)) {
      if (split != Split::kTraining) throw InputError(transform.label() + " is only for training; remove it");
      mixers_.push_back(transform);
      continue;
    }
    if (mixes()) {
      throw InputError(concat(mixers_.back().label(), " works on whole batches, so it must come after ",
                              transform.label()));
    }
    if (is_a<WindowTransform>(transform))
      (transforms_.empty() ? starts_with_window_ : has_later_window_) = true;
    transforms_.push_back(transform);
  }
}

void Preprocessor::run(Sample& sample, const Picture& picture, const PartDecoder& decode, int channels,
                       const Rng& rng, const BatchSlot& slot) const {
  const Rectangle whole{.size = picture.size()};
  Window window{.area = whole, .output = whole.size};
  if (starts_with_window_) {
    Rng own = rng.fork(0);  // Each has its own stream, so that how much one draws does not change the next.
    window = transforms_.front().call([&](const Transform& transform) {
      const Window chosen = static_cast<const WindowTransform&>(transform).choose_window(whole.size, own);
      Image::check_size(chosen.area.size);
      Image::check_size(chosen.output);
      return chosen;
    });
  }

  const int reduction = reduction_for(window, picture);
  PicturePart part = decode(window.area.lies_within(whole.size) ? window.area : whole, reduction);
  if (channels == 1 && part.pixels->channels() == 3)
    part.pixels = std::make_shared<Image>(to_grey(*part.pixels));
  const int found = part.pixels->channels();
  uint8_t* memory = slot && !has_later_window_ && found == channels ? slot(window.output) : nullptr;
  sample.image = memory != nullptr ? Image::over(memory, window.output, found) : Image(window.output, found);
  render(window, part, reduction, sample.image);
  sample.move_annotations(window.motion(), window.output);

  for (size_t i = starts_with_window_ ? 1 : 0; i < transforms_.size(); ++i) {
    Rng own = rng.fork(i);
    transforms_[i].call(&Transform::apply, sample, own);
  }
  if (sample.image.channels() != channels)
    throw InputError(concat("the image has ", sample.image.channels(), " channels, not ", channels));
}

/// The window still has at least as many pixels as its output, in both directions.
int Preprocessor::reduction_for(const Window& window, const Picture& picture) const {
  if (!may_reduce_ || !window.area.lies_within(picture.size())) return 1;
  const Size area = window.area.size;
  int reduction = picture.most_reduction();
  while (reduction > 1 &&
         (area.height / reduction < window.output.height || area.width / reduction < window.output.width))
    reduction /= 2;
  return reduction;
}

void Preprocessor::mix(Sample& sample, const Sample& partner, const Rng& batch_rng) const {
  const Plugin<Transform>& mixer = mixers_.at(batch_rng.fork("choice").integer(0, std::ssize(mixers_) - 1));
  const Size size = sample.image.size();
  const bool has_label = sample.annotations.label != kNoLabel;
  if ((!has_label && sample.declared.empty()) || size != partner.image.size())
    throw InputError(mixer.label() +
                     " needs images of one size, with a class for each; crop or resize them first");
  mixer.call([&](const Transform& transform) {
    const auto& mixing = static_cast<const MixingTransform&>(transform);
    const double share = mixing.mix(sample.image, partner.image, batch_rng);
    sample.annotations.mixed_label = partner.annotations.label;
    sample.annotations.mixed_share = has_label ? share : 0;
    mix_fields(sample, partner, share, [&] {
      Image shares(size, 1, {0});
      mixing.mix(shares, Image(size, 1, {UINT8_MAX}), batch_rng);
      return shares;
    });
  });
}

}  // namespace dtengine
