#include "engine/infer/predictor.h"

#include <spdlog/spdlog.h>
#include "dtengine/backbone.h"
#include "dtengine/io/image_paths.h"
#include "dtengine/tuning.h"
#include "engine/device/autocast.h"
#include "engine/experiment/target.h"
#include "engine/infer/prediction.h"
#include "engine/model/weights.h"
#include "engine/runlog/console.h"
#include "engine/util/signals.h"

namespace dtengine {

Predictor::Predictor(Resolution resolution, int64_t step_of_weights)
    : experiment_(std::move(resolution.experiment)), step_of_weights_(step_of_weights) {
  resolution.problems.attempt(kValTransforms, {}, [&] {
    preprocessor_ = std::make_unique<Preprocessor>(experiment_->config().data, Split::kValidation);
  });
  resolution.problems.throw_if_any();
  resolution.problems.attempt(kTile, {}, [&] { tiler_ = Tiler::of(*experiment_); });
  resolution.problems.throw_if_any();
  advice_ = std::make_unique<TileAdvice>(*experiment_);
  experiment_->model().call(&Model::train, false);
}

bool Predictor::fuse() {
  is_fused_ = true;
  return fuse_model(*experiment_);
}

SavedWeights Predictor::weights() const {
  Value resolved = experiment_->config().resolved();
  if (is_fused_) resolved.set("blocks", Value::list());
  return {.tensors = weights_of(*experiment_->network().model.object()),
          .metadata = experiment_->metadata(),
          .step = step_of_weights_,
          .config = inference_config(resolved),
          .structures = experiment_->network().structures};
}

Picture Predictor::open(const fs::path& path) const {
  Picture picture(read_image_file(path), experiment_->config().data.pixel_rules());
  if (!experiment_->config().data.exif_orientation) picture.ignore_orientation();
  return picture;
}

PreparedImage Predictor::prepare(Picture picture) const {
  PreparedImage image{.picture = std::move(picture)};
  if (!tiler_ || !tiler_->cuts(image.picture.size()))
    image.sample = sample_for_prediction(*experiment_, *preprocessor_, image.picture);
  return image;
}

void Predictor::warn_of_size(const PreparedImage& image) const {
  advice_->consider(image.picture.size());
  const Size trained = experiment_->metadata().input_size;
  // Only weights of 0.1, and a config that asks for it, have no transform.
  if (!experiment_->config().data.val.transforms.empty() || experiment_->network().traits.size_divisor ||
      image.input_size() == trained || std::exchange(has_warned_of_size_, true))
    return;
  spdlog::warn(
      "an image is {}, but the model was trained on {}; to resize it, add 'data.val.transforms=[{}]'",
      image.input_size().text(), trained.text(), resize_entry({trained.height, trained.width}).summary());
}

std::vector<ImageResult> Predictor::results(std::span<PreparedImage> images,
                                            const ResultRequest& request) const {
  if (!images.front().sample)
    return result_of_tiles(images.front().picture, request.answers.value_or(AnswerOptions()));
  const BatchInvariance whatever_the_other_files;
  std::vector<LoadedSample> samples;
  for (PreparedImage& image : images) {
    warn_of_size(image);
    if (!image.sample) throw Error("an image that is cut into tiles cannot join a batch");
    samples.push_back(std::move(*image.sample));
    image.sample.reset();
  }
  const Batch batch = batch_for_prediction(*experiment_, std::move(samples));
  std::vector<ImageResult> results(images.size());
  const at::Tensor logits = request.embeddings ? embed(batch, results) : at::Tensor();
  if (!request.answers) return results;
  const Predictions predictions = predictions_for(batch, logits);
  advice_->consider(predictions);
  for (int64_t i = 0; i < batch.size(); ++i)
    results[i].answer = answer_for(experiment_->task().plugin, predictions, i, *request.answers);
  return results;
}

std::vector<ImageResult> Predictor::result_of_tiles(const Picture& picture,
                                                    const AnswerOptions& options) const {
  const std::optional<Predictions> predictions =
      tiler_->predict(*picture.decode({.size = picture.size()}, 1).pixels, [](double share_done) {
        show_progress(share_done, "predicting tiles");
        return stop_signal() == 0;
      });
  hide_progress();
  std::vector<ImageResult> results;
  if (predictions)
    results.push_back({.answer = answer_for(experiment_->task().plugin, *predictions, 0, options)});
  return results;
}

Predictions Predictor::predictions_for(const Batch& batch, const at::Tensor& logits) const {
  Predictions predictions{.logits = logits};
  if (!logits.defined() || !predicts_from_features_.value_or(false)) {
    predictions = predict_undecoded(*experiment_, batch);
    if (logits.defined() && !predicts_from_features_) {
      predicts_from_features_ = predictions.logits.defined() && predictions.fields.empty() &&
                                predictions.instances.empty() && predictions.logits.equal(logits);
    }
  }
  decode(*experiment_, batch, predictions);
  return predictions;
}

void Predictor::require_embeddings() const {
  if (experiment_->model().object()->as<BackboneModel>() != nullptr) return;
  throw InputError(
      concat("--embeddings: ", experiment_->model().label(),
             " has no pooled features; use a classifier, and derive your own from dtengine::BackboneModel"));
}

at::Tensor Predictor::embed(const Batch& batch, std::span<ImageResult> results) const {
  require_embeddings();
  const at::NoGradGuard no_grad;
  const Autocast autocast(experiment_->device());
  return experiment_->model().call([&](Model& own) {
    auto& backbone = dynamic_cast<BackboneModel&>(own);
    const at::Tensor features = backbone.forward_features(batch.images.pixels);
    const at::Tensor rows =
        backbone.forward_head(features, /*pre_logits=*/true).to(at::kCPU, at::kFloat).contiguous();
    for (int64_t i = 0; i < batch.size(); ++i) {
      const at::Tensor row = rows[i];
      results[i].embedding.assign(row.const_data_ptr<float>(), row.const_data_ptr<float>() + row.numel());
    }
    return backbone.forward_head(features, /*pre_logits=*/false);
  });
}

Batch Predictor::noise_batch(int64_t count) const {
  const Size size = experiment_->metadata().input_size;
  const Images one = noise_image(*experiment_, size);
  return {.images = {.pixels = one.pixels.repeat({count, 1, 1, 1}).contiguous(experiment_->device().layout()),
                     .sizes = std::vector<Size>(count, size)},
          .originals = std::vector<Original>(count, Original{.size = size}),
          .indices = std::vector<int64_t>(count)};
}

ModelCost Predictor::cost(Size image) const {
  const at::NoGradGuard no_grad;
  return measure_cost(*experiment_->model().object(),
                      [&] { experiment_->model().call(&Model::predict, noise_image(*experiment_, image)); });
}

}  // namespace dtengine
