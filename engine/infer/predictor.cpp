#include "engine/infer/predictor.h"

#include <spdlog/spdlog.h>
#include "dtengine/layers/conv_layer.h"
#include "engine/data/collate.h"
#include "engine/datasets/image_paths.h"
#include "engine/experiment/output_guard.h"
#include "engine/infer/prediction.h"
#include "engine/model/weights.h"
#include "engine/model/weights_source.h"

namespace dtengine {

namespace {

const Job& lone_job() {
  static const Job kAlone;
  return kAlone;
}

LoadedConfig with_min_score(LoadedConfig loaded, std::optional<double> min_score) {
  Component<Model>& model = loaded.config.network.model;
  const Value options = model.write();
  if (const Value* own = options.find("min_score");
      own != nullptr && min_score && model.is_valid() && *min_score < std::stod(own->text))
    loaded.derive_option("model", model, "min_score", Value::number(*min_score));
  return loaded;
}

}  // namespace

Predictor::Predictor(const Target& target, const std::vector<std::string>& overrides, Use use,
                     std::optional<double> min_score, const Experiment* host)
    : Experiment(lone_job(),
                 with_min_score(load_config(target.config, overrides, Purpose::kInference, use), min_score),
                 target.start(), host) {
  loaded().stage("data.val.transforms", {},
                 [&] { preprocessor_ = std::make_unique<Preprocessor>(config().data, Split::kValidation); });
  loaded().problems.throw_if_any();
  model().call(&Model::train, false);
}

bool Predictor::fuse() {
  is_fused_ = true;
  return fuse_network(network(), card(), device());
}

SavedWeights Predictor::weights() const {
  Value resolved = config().resolved();
  if (is_fused_) resolved.set("blocks", Value::list());
  return {.tensors = weights_of(*network().model.object()),
          .card = card(),
          .step = step_of_weights(),
          .config = inference_config(resolved),
          .structures = network().structures};
}

Picture Predictor::open(const fs::path& path) const {
  Picture picture(read_image_file(path), config().data.pixel_rules());
  if (!config().data.exif_orientation) picture.ignore_orientation();
  return picture;
}

Answer Predictor::answer(const Picture& picture, const AnswerOptions& options) const {
  std::vector<LoadedSample> samples(1);
  LoadedSample& sample = samples.front();
  preprocessor_->run(sample, picture, card().channels);
  sample.original = {.size = picture.size(), .to_batch = sample.from_original};
  // Only weights of 0.1, and a config that asks for it, have no transform.
  if (config().data.val.transforms.empty() && !network().traits.size_divisor &&
      sample.image.size() != card().input_size && !std::exchange(has_warned_of_size_, true)) {
    spdlog::warn(
        "an image is {}, but the model was trained on {}; to resize it, add 'data.val.transforms=[{{name: "
        "resize, size: [{}, {}]}}]'",
        sample.image.size().text(), card().input_size.text(), card().input_size.height,
        card().input_size.width);
  }
  Batch batch = collate(samples, {.size_divisor = network().traits.size_divisor}, {});
  batch.indices = {0};
  return task().plugin.call(&Task::answer, predict(*this, normalizer()(std::move(batch))), 0, options);
}

ModelCost Predictor::cost(Size image) const {
  const at::NoGradGuard no_grad;
  return measure_cost(*model().object(), [&] {
    model().call(&Model::predict, noise_image(image, card().channels, network().traits, device()));
  });
}

void export_weights(const Target& target, Predictor& predictor, const fs::path& out, bool fuses) {
  guard_inputs(target, predictor.config()).require_free(out, OutputGuard::Kind::kWeights);
  auto sites = conv_layers(*predictor.model().object());
  std::erase_if(sites, [](const auto& site) { return site.second->shape().bias; });
  if (fuses) predictor.fuse();
  std::vector<std::string> gained;
  for (const auto& [name, layer] : sites) {
    if (layer->shape().bias) gained.push_back(name);
  }
  if (!gained.empty()) {
    spdlog::info(
        "{} convolutions had neither a norm nor a bias, and now have a bias, which the model in another "
        "framework will need too: {}",
        gained.size(), join(gained, 3));
  }
  write_weights_file(out, predictor.weights());
}

}  // namespace dtengine
