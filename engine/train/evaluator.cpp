#include "engine/train/evaluator.h"

#include <spdlog/fmt/fmt.h>

#include <algorithm>

#include "engine/data/order.h"
#include "engine/report/console.h"

namespace dtengine {
namespace {

at::Tensor checked_records(const Metric& metric, const Predictions& predictions, const Batch& batch) {
  const at::Tensor records = metric.records(predictions, batch);
  if (!records.defined() || records.dim() != 2)
    throw Error("its records must be a tensor of [rows, columns]");
  return records.to(at::kCPU, at::kDouble);
}

Scores checked_scores(const Metric& metric, const std::vector<at::Tensor>& records) {
  const Scores computed = metric.compute(at::cat(records));
  Scores scores;
  for (const Score& score : metric.scores()) {
    if (!computed.contains(score.name))
      throw Error("it declares the score '" + score.name + "' but does not compute it");
    scores[score.name] = computed.at(score.name);
  }
  return scores;
}

}  // namespace

Evaluator::Evaluator(const std::vector<Component<Metric>>& metrics, const MetricContext& context) {
  for (const Component<Metric>& component : metrics) {
    const Plugin<Metric>& metric = metrics_.emplace_back(component.build(context));
    for (const Score& score : metric.call(&Metric::scores)) {
      if (std::ranges::count(scores_, score.name, &Score::name) > 0) {
        throw InputError(concat(metric.label(), " gives the score '", score.name,
                                "' a second time; remove one of the two"));
      }
      scores_.push_back(score);
    }
  }
  if (scores_.empty()) throw InputError("there is no score to compute; list a metric, such as accuracy");
}

std::optional<Evaluation> Evaluator::run(const Plugin<Model>& model, const Feed& feed, int64_t count,
                                         int64_t batch_size, const std::function<bool()>& should_stop) const {
  const at::NoGradGuard no_grad;
  model.call(&Model::train, false);
  Loader loader(feed.source, evaluation_requests({.last = count}, batch_size), feed.loading);

  Evaluation evaluation;
  std::vector<std::vector<at::Tensor>> records(metrics_.size());
  while (std::optional<Batch> loaded = loader.next()) {
    if (should_stop()) return std::nullopt;
    const Batch batch = feed.normalize(std::move(*loaded));
    const Predictions predictions = model.call(&Model::predict, batch.images);
    for (size_t i = 0; i < metrics_.size(); ++i)
      records[i].push_back(metrics_[i].call(checked_records, predictions, batch));
    evaluation.samples += batch.size();
    show_progress(static_cast<double>(evaluation.samples) / static_cast<double>(count),
                  fmt::format("evaluating {}/{}", evaluation.samples, count));
  }
  hide_progress();
  for (size_t i = 0; i < metrics_.size(); ++i)
    evaluation.scores.merge(metrics_[i].call(checked_scores, records[i]));
  return evaluation;
}

std::string scores_text(const Scores& scores, const std::vector<Score>& declared) {
  std::string text;
  for (const Score& score : declared) {
    const auto found = scores.find(score.name);
    if (found != scores.end())
      text += fmt::format("{}{} {:.4f}", text.empty() ? "" : "  ", score.name, found->second);
  }
  return text;
}

}  // namespace dtengine
