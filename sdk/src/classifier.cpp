#include "dtengine/classifier.h"

#include <limits>

#include "dtengine/error.h"

namespace dtengine {

void ClassifierOptions::declare(Schema& schema) {
  schema.add("label_smoothing", label_smoothing, "share of each label that is spread over all classes")
      .at_least(0)
      .below(1);
}

TrainOutput Classifier::losses(const Batch& batch) {
  if (!batch.labels.defined()) throw InputError("a classifier needs data with a class for each image");
  const at::Tensor scores = logits(batch.images.pixels);
  // A term for each image, by its own label and any that was mixed in.
  const auto mean_over_targets = [&](const auto& term) {
    const at::Tensor own = term(batch.labels);
    if (!batch.mixed_labels.defined()) return own.mean();
    return own.lerp(term(batch.mixed_labels), batch.mixed_shares.to(own.scalar_type())).mean();
  };
  const at::Tensor loss = mean_over_targets([&](const at::Tensor& labels) {
    return at::cross_entropy_loss(scores, labels, /*weight=*/{}, at::Reduction::None, /*ignore_index=*/-100,
                                  label_smoothing_);
  });
  const auto accuracy = [&](int k) {
    return mean_over_targets(
        [&](const at::Tensor& labels) { return label_ranks(scores.detach(), labels).lt(k).to(at::kDouble); });
  };
  return {.losses = {{"cross_entropy", loss}}, .statistics = {{"top1", accuracy(1)}, {"top5", accuracy(5)}}};
}

Predictions Classifier::predict(const Images& images) {
  return {.logits = logits(images.pixels)};
}

at::Tensor label_ranks(const at::Tensor& logits, const at::Tensor& labels) {
  const at::Tensor label = labels.unsqueeze(1);
  const at::Tensor own = logits.gather(1, label);
  const at::Tensor is_lower_class = at::arange(logits.size(1), labels.options()).lt(label);
  const at::Tensor ranks = at::where(is_lower_class, logits.ge(own), logits.gt(own)).sum(1);
  return ranks.masked_fill(logits.isnan().any(1), std::numeric_limits<int32_t>::max());
}

}  // namespace dtengine
