#pragma once

#include <ATen/ATen.h>

#include "dtengine/task.h"
#include "points.h"

namespace keypoints {

/// From heatmaps of [..., H, W] to [..., 3]: the x and y of each one's peak, and its confidence.
inline at::Tensor peaks_of(const at::Tensor& heatmaps) {
  const auto [confidences, peaks] = heatmaps.flatten(-2).softmax(-1).max(-1);
  const at::Tensor rows = peaks.floor_divide(heatmaps.size(-1));
  const at::Tensor columns = peaks - (rows * heatmaps.size(-1));
  return at::stack({columns.type_as(heatmaps) + 0.5, rows.type_as(heatmaps) + 0.5, confidences}, -1);
}

/// The model gives a heatmap for each point, at the size of its input.
class KeypointTask : public dtengine::Task {
 public:
  using Task::Task;

  dtengine::TaskTraits traits() const override {
    return {.default_loss = "heatmap",
            .default_metric = "pck",
            .trial_dataset = "{name: faces}",
            .trial_model = "{name: unet, width: 4, backbone: {name: resnet, depth: 20}}",
            .worst_legend = "The validation images with the keypoint that is furthest off.",
            .answer_columns = {kField}};
  }

  Fit fit(const dtengine::DatasetInfo* data) const override {
    return data != nullptr && data->has_field(kField) ? Fit::kByData : Fit::kNone;
  }

  void check(const dtengine::DatasetInfo& data) const override {
    if (!data.has_field(kField) || !context().model_traits.predicts_pixels)
      throw dtengine::InputError(
          "it needs data with keypoints, and a model that gives heatmaps, such as unet");
  }

  /// One copy from a GPU serves all images.
  std::vector<dtengine::Fields> decode_batch(const dtengine::Predictions& predictions,
                                             const dtengine::Batch& batch) const override {
    return Task::decode_batch({.logits = predictions.logits.cpu()}, batch);
  }

  /// Each heatmap's peak, taken back through the transforms to the stored image.
  dtengine::Fields decode(const dtengine::Predictions& predictions, const dtengine::Batch& batch,
                          int64_t image) const override {
    const auto [height, width] = batch.images.sizes.at(image);
    const at::Tensor heatmaps = predictions.logits[image].slice(1, 0, height).slice(2, 0, width);
    const at::Tensor peaks = peaks_of(heatmaps.to(at::kDouble));
    const dtengine::Affine back = batch.originals.at(image).to_batch.inverse();
    std::vector<float> points;
    for (const at::Tensor& peak : peaks.unbind()) {
      const auto x = peak[0].item<double>();
      const auto y = peak[1].item<double>();
      const dtengine::Box at = back.apply({x, y, x, y});
      points.insert(points.end(),
                    {static_cast<float>(at.left), static_cast<float>(at.top), peak[2].item<float>()});
    }
    return {{kField, dtengine::Field({peaks.size(0), 3}, points)}};
  }

  /// For `export --end-to-end`. The engine takes points back to the image's pixels.
  std::optional<std::vector<dtengine::ExportedOutput>> exported_outputs(
      const dtengine::Predictions& predictions) const override {
    return {{{.name = kField,
              .values = peaks_of(predictions.logits),
              .geometry = dtengine::ExportedOutput::Geometry::kPoints}}};
  }

  dtengine::Answer answer(const dtengine::Predictions& predictions, int64_t image,
                          const dtengine::AnswerOptions& /*options*/) const override {
    dtengine::Answer answer;
    dtengine::Value& named = answer.json.set(kField, dtengine::Value::map());
    int64_t label = 0;
    for (const auto [x, y, confidence] : points_in(predictions.decoded.at(image))) {
      const std::string name = context().class_name(label);
      named.set(name, dtengine::Value::numbers({x, y, confidence}));
      answer.details.push_back(
          dtengine::concat(name, " at ", dtengine::fixed_text(x, 1), ", ", dtengine::fixed_text(y, 1)));
      answer.drawing.marks.push_back(dtengine::Mark::point(x, y, label++));
    }
    return answer;
  }

  dtengine::Review review(const dtengine::Predictions& predictions, const dtengine::Batch& batch,
                          int64_t image) const override {
    dtengine::Review review{.drawing = answer(predictions, image, {}).drawing};
    for (const std::optional<double> error : errors_of(predictions, batch, image))
      review.badness = std::max(review.badness, error.value_or(0));
    review.drawing.caption = "a keypoint is off by " + dtengine::fixed_text(review.badness, 1) + " pixels";
    return review;
  }
};

}  // namespace keypoints
