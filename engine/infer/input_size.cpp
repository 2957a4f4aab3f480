#include "engine/infer/input_size.h"

#include <cmath>
#include <ranges>

#include "engine/data/preprocessor.h"

namespace dtengine {
namespace {

using TransformList = std::vector<Component<Transform>>;

/// Nothing if the size of the result depends on the image.
std::optional<Size> fixed_size_after(const DataOptions& data, int channels) {
  const Preprocessor preprocessor(data, Split::kValidation);
  std::optional<Size> fixed;
  for (const Size size : {Size{.height = 240, .width = 320}, Size{.height = 500, .width = 333}}) {
    Sample sample;
    preprocessor.run(sample, Picture(Image(size, channels, {})), channels);
    if (fixed && *fixed != sample.image.size()) return std::nullopt;
    fixed = sample.image.size();
  }
  return fixed;
}

Value size_value(Size size) {
  return OptionType<std::vector<int>>::write({size.height, size.width});
}

void scale_number(Value* number, double factor) {
  if (number != nullptr && number->is_scalar())
    number->text = std::to_string(std::lround(std::stod(number->text) * factor));
}

/// So that the crop keeps its share of the resized image.
void scale_resize(Value& resize, Size old_crop, Size new_crop) {
  const double vertical = static_cast<double>(new_crop.height) / old_crop.height;
  const double horizontal = static_cast<double>(new_crop.width) / old_crop.width;
  std::vector<Value>& sides = resize.find("size")->children;
  if (sides.size() == 2) {
    scale_number(&sides.front(), vertical);
    scale_number(&sides.back(), horizontal);
    return;
  }
  for (Value* side : {&sides.front(), resize.find("max_size")})
    scale_number(side, std::max(vertical, horizontal));
}

/// Gives the last resize or crop `size`. A resize before that crop grows with it.
void set_last_size(Value& transforms, std::optional<Size> old_size, Size size) {
  bool has_cropped = false;
  for (Value& transform : std::views::reverse(transforms.children)) {
    const std::string name = transform.find("name")->text;
    if (name == "center_crop" && !std::exchange(has_cropped, true)) transform.set("size", size_value(size));
    if (name != "resize") continue;
    if (has_cropped) return scale_resize(transform, old_size.value_or(size), size);
    transform.set("size", size_value(size));
    transform.set("max_size", {});
    return;
  }
}

}  // namespace

Size usual_input_size(const Experiment& experiment) {
  const ModelCard& card = experiment.card();
  return fixed_size_after(experiment.config().data, card.channels).value_or(card.input_size);
}

Value transforms_for_size(const Experiment& experiment, Size size) {
  DataOptions data = experiment.config().data;
  const int channels = experiment.card().channels;
  Value transforms = OptionType<TransformList>::write(data.val.transforms);
  const auto adopt = [&] {
    Problems problems;
    data.val.transforms.clear();
    read_option(transforms, data.val.transforms, {.problems = problems, .registry = experiment.registry()});
    problems.throw_if_any();
  };
  const std::optional<Size> old_size = fixed_size_after(data, channels);
  if (old_size == size) return transforms;
  set_last_size(transforms, old_size, size);
  adopt();
  if (fixed_size_after(data, channels) != size) {
    transforms.children.push_back(
        Value::map({{"name", Value::string("resize")}, {"size", size_value(size)}}));
    adopt();
  }
  return OptionType<TransformList>::write(data.val.transforms);
}

}  // namespace dtengine
