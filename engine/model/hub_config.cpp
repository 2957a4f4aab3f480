#include "engine/model/hub_config.h"

#include <cmath>

#include "dtengine/error.h"
#include "engine/transforms/evaluation_form.h"
#include "engine/util/class_matcher.h"

namespace dtengine {
namespace {

struct Cropping {
  std::vector<int> resized;  ///< The shorter side, or both.
  std::vector<int> cropped;
  std::string interpolation;
};

void set_preprocessing(SavedWeights& weights, const Json& mean, const Json& deviation,
                       const Cropping& cropping) {
  const auto numbers = [](const Json& json) {
    return OptionType<std::vector<double>>::write(json.is_array() ? json.get<std::vector<double>>()
                                                                  : std::vector{json.get<double>()});
  };
  weights.preprocessing = Value::map();
  if (!mean.is_null() && !deviation.is_null()) {
    Value& normalize = weights.preprocessing.set("normalize", Value::map());
    normalize.set("mean", numbers(mean));
    normalize.set("std", numbers(deviation));
  }
  Value transforms = Value::list();
  if (!cropping.resized.empty())
    transforms.children.push_back(transform_entry("resize", cropping.resized, cropping.interpolation));
  if (!cropping.cropped.empty())
    transforms.children.push_back(transform_entry("center_crop", cropping.cropped));
  if (!transforms.children.empty())
    weights.preprocessing.set("val", Value::map()).set("transforms", transforms);
}

int before_crop(int side, double share) {
  return static_cast<int>(std::clamp(std::floor(side / std::clamp(share, 0.1, 10.0)), 1.0, 1e6));
}

void add_timm_config(SavedWeights& weights, const Json& config) {
  constexpr int kMostClasses = 10'000'000;
  const Json own = config.value("pretrained_cfg", config);
  weights.origin.architecture = config.at("architecture");
  const Json names = config.value("label_names", own.value("label_names", Json()));
  const int classes = config.value("num_classes", own.value("num_classes", 0));
  weights.card.class_names =
      names.is_array() ? distinct_names(names) : numbered_classes(std::clamp(classes, 0, kMostClasses));

  Cropping cropping{.interpolation = own.value("interpolation", "") == "bilinear" ? "bilinear" : "bicubic"};
  if (own.contains("input_size")) {
    cropping.cropped = {own.at("input_size").at(1), own.at("input_size").at(2)};
    for (const int side : cropping.cropped)
      cropping.resized.push_back(before_crop(side, own.value("crop_pct", 0.875)));
    if (own.value("crop_mode", "") != "squash" && cropping.resized[0] == cropping.resized[1])
      cropping.resized.pop_back();
  }
  set_preprocessing(weights, own.value("mean", Json()), own.value("std", Json()), cropping);
}

std::vector<int> transformers_size(const Json& size) {
  if (size.is_null()) return {};
  if (size.is_number()) return {size.get<int>()};
  if (size.contains("shortest_edge")) return {size.at("shortest_edge").get<int>()};
  return {size.at("height"), size.at("width")};
}

void add_transformers_config(SavedWeights& weights, const Json& config, const Json& processor) {
  weights.origin.architecture = config.at("model_type");
  const Json labels = config.value("id2label", Json::object());
  std::vector<std::string> names(labels.size());
  for (const auto& [label, name] : labels.items()) names.at(std::stoul(label)) = name;
  const bool are_placeholders = !names.empty() && names.front() == "LABEL_0";
  weights.card.class_names = are_placeholders ? numbered_classes(std::ssize(names)) : distinct_names(names);
  if (!processor.is_object()) return;

  constexpr int kPillowsBilinear = 2;
  constexpr int kLeastSquashedSide = 384;
  const Json size = processor.value("do_resize", true) ? processor.value("size", Json()) : Json();
  Cropping cropping{.resized = transformers_size(size),
                    .interpolation = processor.value("resample", kPillowsBilinear) == kPillowsBilinear
                                         ? "bilinear"
                                         : "bicubic"};
  if (processor.value("do_center_crop", false))
    cropping.cropped = transformers_size(processor.value("crop_size", Json()));
  if (cropping.resized.size() == 1 && cropping.cropped.empty()) {
    const int side = cropping.resized.front();
    const bool crops = processor.contains("crop_pct") && side < kLeastSquashedSide;
    cropping.resized =
        crops ? std::vector{before_crop(side, processor.at("crop_pct"))} : std::vector{side, side};
    if (crops) cropping.cropped = {side};
  }
  const bool normalizes = processor.value("do_normalize", true);
  set_preprocessing(weights, normalizes ? processor.value("image_mean", Json()) : Json(0),
                    normalizes ? processor.value("image_std", Json()) : Json(1), cropping);
}

void note_settings(const Json& settings, const std::string& prefix, WeightsOrigin& origin) {
  for (const auto& [key, value] : settings.items()) {
    if (value.is_primitive() || (value.is_array() && value.size() <= 8))
      origin.settings[prefix + key] = value.is_string() ? value.get<std::string>() : value.dump();
  }
}

}  // namespace

void add_hub_config(SavedWeights& weights, const std::function<Json(const std::string& name)>& read) try {
  const Json config = read("config.json");
  if (config.contains("architecture")) {
    add_timm_config(weights, config);
  } else if (config.contains("model_type")) {
    add_transformers_config(weights, config, read("preprocessor_config.json"));
  } else {
    return;
  }
  note_settings(config, "", weights.origin);
  note_settings(config.value("model_args", Json::object()), "model_args.", weights.origin);
} catch (const std::exception& error) {
  throw InputError(
      concat("its config files cannot be read (", error.what(), "); give the weights' file without them"));
}

}  // namespace dtengine
