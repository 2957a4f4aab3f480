#include "engine/train/trained_weights.h"

#include "dtengine/error.h"
#include "dtengine/text.h"
#include "engine/config/yaml.h"
#include "engine/util/json.h"

namespace dtengine {
namespace {

constexpr const char* kVersionKey = "weights_version";
constexpr const char* kFormatVersion = "1";

}  // namespace

TensorFile TrainedWeights::to_file() const {
  return {.tensors = tensors,
          .metadata = {{"format", "pt"},  // Hugging Face's loaders insist on it.
                       {kVersionKey, kFormatVersion},
                       {"class_names", json_text(card.class_names)},
                       {"channels", std::to_string(card.channels)},
                       {"step", std::to_string(step)},
                       {"config", config}}};
}

TrainedWeights TrainedWeights::from_file(const TensorFile& file) {
  const auto& metadata = file.metadata;
  if (!metadata.contains(kVersionKey)) {
    throw InputError(
        "it does not say what model it is for; give a config as the target, with weights=<this file>");
  }
  if (metadata.at(kVersionKey) != kFormatVersion) {
    throw InputError(concat("it has weights format '", metadata.at(kVersionKey),
                            "', and this dtengine reads up to ", kFormatVersion,
                            "; use the newer dtengine that wrote it"));
  }
  const NamedTensors in_checkpoint = with_prefix(file.tensors, kModelPrefix);
  try {
    return {.tensors = in_checkpoint.empty() ? file.tensors : in_checkpoint,
            .card = {.class_names = Json::parse(metadata.at("class_names")),
                     .channels = Json::parse(metadata.at("channels"))},
            .step = Json::parse(metadata.at("step")),
            .config = metadata.at("config")};
  } catch (const std::exception& error) {
    throw InputError(concat("its metadata is damaged (", error.what(), ")"));
  }
}

std::string inference_config(const Value& resolved) {
  const Value& data = *resolved.find("data");
  Value part = Value::map();
  part.set("model", *resolved.find("model"));
  part.set("blocks", *resolved.find("blocks"));
  Value& preprocessing = part.set("data", Value::map());
  preprocessing.set("val", Value::map()).set("transforms", *data.find("val")->find("transforms"));
  preprocessing.set("normalize", *data.find("normalize"));
  return yaml_text(part);
}

}  // namespace dtengine
