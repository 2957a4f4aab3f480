#include "engine/model/saved_weights.h"

#include "dtengine/error.h"
#include "dtengine/text.h"
#include "engine/util/json.h"

namespace dtengine {
namespace {

constexpr const char* kVersionKey = "weights_version";
constexpr const char* kFormatVersion = "1";
constexpr const char* kChecksumKey = "checksum";

/// DistributedDataParallel and torch.compile each put a level into the names.
NamedTensors unwrapped(const NamedTensors& tensors) {
  constexpr std::string_view kCompiled = "_orig_mod.";
  NamedTensors plain;
  for (const auto& [given, tensor] : tensors) {
    std::string name = given;
    for (size_t at = 0; (at = name.find(kCompiled)) != std::string::npos;) name.erase(at, kCompiled.size());
    plain[name] = tensor;
  }
  for (const char* wrapper : {"module.", "model.", "module."}) {
    if (NamedTensors inner = with_prefix(plain, wrapper); inner.size() == plain.size())
      plain = std::move(inner);
  }
  return plain;
}

}  // namespace

TensorFile SavedWeights::to_file() const {
  TensorFile file{.tensors = tensors,
                  .metadata = {{"format", "pt"},  // Hugging Face's loaders insist on it.
                               {kVersionKey, kFormatVersion},
                               {"class_names", json_text(card.class_names)},
                               {"channels", std::to_string(card.channels)},
                               {"input_size", json_text({card.input_size.height, card.input_size.width})},
                               {"step", std::to_string(step)},
                               {"config", config},
                               {"structures", json_text(structures)}}};
  if (!tensors.empty()) file.metadata[kChecksumKey] = tensors_checksum(tensors);
  return file;
}

SavedWeights SavedWeights::from_file(const TensorFile& file) {
  const auto& metadata = file.metadata;
  if (!metadata.contains(kVersionKey)) return {.tensors = unwrapped(file.tensors)};
  if (metadata.at(kVersionKey) != kFormatVersion) {
    throw InputError(concat("it has weights format '", metadata.at(kVersionKey),
                            "', and this dtengine reads up to ", kFormatVersion,
                            "; use the newer dtengine that wrote it"));
  }
  if (metadata.contains(kChecksumKey) && metadata.at(kChecksumKey) != tensors_checksum(file.tensors)) {
    throw InputError(
        "its tensors do not match its checksum, so it is damaged. `dtengine run` writes a run's weights "
        "again "
        "from its checkpoint; if you changed them on purpose, remove 'checksum' from the metadata");
  }
  NamedTensors in_checkpoint = with_prefix(file.tensors, kAveragePrefix);
  in_checkpoint.merge(with_prefix(file.tensors, kModelPrefix));
  try {
    const auto read = [&](const char* key) { return nlohmann::json::parse(metadata.at(key)); };
    const SavedWeights weights{
        .tensors = in_checkpoint.empty() ? file.tensors : in_checkpoint,
        .card = {.class_names = read("class_names"),
                 .channels = read("channels"),
                 .input_size = {.height = read("input_size").at(0), .width = read("input_size").at(1)}},
        .step = read("step"),
        .config = metadata.at("config"),
        .structures = read("structures")};
    Image::check_size(weights.card.input_size);
    return weights;
  } catch (const std::exception& error) {
    throw InputError(concat("its metadata is damaged (", error.what(), ")"));
  }
}

}  // namespace dtengine
