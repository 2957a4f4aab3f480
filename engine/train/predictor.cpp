#include "engine/train/predictor.h"

#include <spdlog/spdlog.h>
#include "engine/data/collate.h"
#include "engine/datasets/image_paths.h"
#include "engine/model/weights.h"
#include "engine/train/prediction.h"

namespace dtengine {

Predictor::Predictor(const Target& target, const std::vector<std::string>& overrides, Use use,
                     std::optional<double> min_score)
    : loaded_(load_config(target.config, overrides, Purpose::kInference, use)),
      device_(open_device(loaded_)) {
  Component<Model>& model = loaded_.config.network.model;
  const Value options = model.write();
  if (const Value* own = options.find("min_score");
      own != nullptr && min_score && model.is_valid() && *min_score < std::stod(own->text))
    loaded_.derive_option("model", model, "min_score", OptionType<double>::write(*min_score));
  const Start start = open_start(loaded_, target.start());
  if (const std::optional<ModelCard> card = open_datasets(loaded_, start).card) card_ = *card;
  network_ = build_network(loaded_, card_, start);
  loaded_.stage("data.val.transforms", {},
                [&] { preprocessor_ = std::make_unique<Preprocessor>(config().data, Split::kValidation); });
  loaded_.stage("data.normalize", {"data.train.dataset"}, [&] {
    normalizer_ = std::make_unique<Normalizer>(config().data.normalize, card_.channels, *device_);
  });
  loaded_.problems.throw_if_any();
  device_->place(*network_.model.object());
  network_.model.call(&Model::train, false);
  if (start.weights) step_ = start.weights->step;
}

bool Predictor::fuse() {
  is_fused_ = true;
  return fuse_network(network_, card_, *device_);
}

SavedWeights Predictor::weights() const {
  Value resolved = config().resolved();
  if (is_fused_) resolved.set("blocks", Value::list());
  return {.tensors = weights_of(*network_.model.object()),
          .card = card_,
          .step = step_,
          .config = inference_config(resolved),
          .structures = network_.structures};
}

Picture Predictor::open(const fs::path& path) const {
  Picture picture(read_image_file(path), config().data.pixel_rules());
  if (!config().data.exif_orientation) picture.ignore_orientation();
  return picture;
}

Predictions Predictor::predict(const Picture& picture) const {
  std::vector<LoadedSample> samples(1);
  LoadedSample& sample = samples.front();
  preprocessor_->run(sample, picture, card_.channels);
  sample.original = {.size = picture.size(), .to_batch = sample.from_original};
  // Only weights of 0.1, and a config that asks for it, have no transform.
  if (config().data.val.transforms.empty() && !network_.traits.size_divisor &&
      sample.image.size() != card_.input_size && !std::exchange(has_warned_of_size_, true)) {
    spdlog::warn(
        "an image is {}, but the model was trained on {}; to resize it, add 'data.val.transforms=[{{name: "
        "resize, size: [{}, {}]}}]'",
        sample.image.size().text(), card_.input_size.text(), card_.input_size.height, card_.input_size.width);
  }
  Batch batch = collate(samples, {.size_divisor = network_.traits.size_divisor}, {});
  batch.indices = {0};
  return dtengine::predict(network_, (*normalizer_)(std::move(batch)), *device_);
}

}  // namespace dtengine
