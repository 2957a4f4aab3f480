#include "engine/train/evaluator.h"

#include <ATen/Parallel.h>
#include <spdlog/fmt/fmt.h>

#include <algorithm>

#include "engine/device/autocast.h"
#include "engine/report/console.h"
#include "engine/util/signals.h"

namespace dtengine {
namespace {

Predictions predict(Model& model, const Images& images, const Device& device) {
  const Autocast autocast(device);
  return model.predict(images);
}

at::Tensor checked_records(const Metric& metric, const Predictions& predictions, const Batch& batch) {
  const at::Tensor records = metric.records(predictions, batch);
  if (!records.defined() || records.dim() != 2)
    throw Error("its records must be a tensor of [rows, columns]");
  return records.to(at::kCPU, at::kDouble);
}

Scores checked_scores(const Metric& metric, const at::Tensor& records) {
  const Scores computed = metric.compute(records);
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

std::optional<Evaluation> Evaluator::run(const Job& job, const Plugin<Model>& model, const Feed& feed,
                                         int64_t count, int64_t batch_size) const {
  // Whole batches, with no padding. A rank may get none.
  const Range batches = Range{.last = at::divup(count, batch_size)}.part(job.rank(), job.size());
  const Range own{.first = std::min(batches.first * batch_size, count),
                  .last = std::min(batches.last * batch_size, count)};

  Records records;
  const at::Tensor samples = at::tensor(collect(job, model, feed, own, batch_size, records));
  job.host().sum(samples, "count of evaluated samples");
  hide_progress();
  if (samples.item<int64_t>() < count) return std::nullopt;
  return Evaluation{.samples = samples.item<int64_t>(), .scores = compute(job.host(), records)};
}

int64_t Evaluator::collect(const Job& job, const Plugin<Model>& model, const Feed& feed, Range range,
                           int64_t batch_size, Records& records) const {
  const at::NoGradGuard no_grad;
  model.call(&Model::train, false);
  Loader loader(feed.source, evaluation_requests(range, batch_size), feed.loading);

  int64_t done = 0;
  std::vector<std::vector<at::Tensor>> by_batch(metrics_.size());
  for (std::optional<Batch> loaded; stop_signal() == 0 && (loaded = loader.next());) {
    job.check();
    const Batch batch = feed.normalize(std::move(*loaded));
    const Predictions predictions = model.call(predict, batch.images, feed.device);
    for (size_t i = 0; i < metrics_.size(); ++i)
      by_batch[i].push_back(metrics_[i].call(checked_records, predictions, batch));
    done += batch.size();
    show_progress(static_cast<double>(done) / static_cast<double>(range.size()), "evaluating");
  }
  for (const auto& parts : by_batch)
    records.push_back(parts.empty() ? at::zeros({0, 0}, at::kDouble) : at::cat(parts));
  return done;
}

Scores Evaluator::compute(const Group& ranks, const Records& own) const {
  Scores scores;
  for (size_t i = 0; i < metrics_.size(); ++i) {
    const at::Tensor records = ranks.gather_rows(own[i], "records of " + metrics_[i].label());
    if (ranks.rank() == 0) scores.merge(metrics_[i].call(checked_scores, records));
  }
  // Every rank then stops, or goes on, by the very same bits.
  std::vector<double> numbers(scores_.size());
  for (size_t i = 0; i < numbers.size(); ++i) numbers[i] = scores[scores_[i].name];
  ranks.broadcast(at::from_blob(numbers.data(), std::ssize(numbers), at::kDouble), "scores");
  for (size_t i = 0; i < numbers.size(); ++i) scores[scores_[i].name] = numbers[i];
  return scores;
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
