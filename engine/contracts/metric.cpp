#include <ATen/CPUGeneratorImpl.h>

#include <cmath>

#include "engine/contracts/kinds.h"
#include "engine/contracts/stand_ins.h"
#include "engine/data/collate.h"
#include "engine/train/evaluator.h"
#include "engine/train/prediction.h"
#include "engine/util/class_matcher.h"

namespace dtengine {
namespace {

constexpr int64_t kScoredSamples = 29;

Batch stand_in_batch(int64_t first, int64_t last) {
  std::vector<LoadedSample> samples;
  for (int64_t index = first; index < last; ++index) {
    LoadedSample& sample = samples.emplace_back(LoadedSample{stand_in_sample(index), {}});
    sample.original = {.size = sample.image.size(), .objects = sample.annotations.objects};
  }
  Batch batch = collate(samples, {.size_divisor = 1, .has_objects = true, .has_masks = true}, {});
  batch.images.pixels = batch.images.pixels.permute({0, 3, 1, 2}).div(255);
  for (int64_t index = first; index < last; ++index) batch.indices.push_back(index);
  return batch;
}

/// Those of a fair classifier and detector in one. Each sample's are a function of its index.
Predictions stand_in_predictions(const Batch& batch) {
  Predictions predictions;
  std::vector<at::Tensor> logits;
  for (int64_t i = 0; i < batch.size(); ++i) {
    const at::Generator noise = at::detail::createCPUGenerator(batch.indices[i]);
    logits.push_back(at::randn({kStandInClasses}, noise) + 2 * at::one_hot(batch.labels[i], kStandInClasses));
    const at::Tensor boxes = batch.instances[i].boxes.repeat({2, 1});
    const Instances found{.boxes = boxes + 8 * at::rand(boxes.sizes(), noise) - 4,
                          .labels = batch.instances[i].labels.repeat({2}),
                          .scores = at::rand({boxes.size(0)}, noise),
                          .masks = at::ones({boxes.size(0), 7, 7})};
    predictions.objects.push_back(objects_of(found, batch.originals[i]));
    predictions.instances.push_back(found);
  }
  predictions.logits = at::stack(logits);
  return predictions;
}

Plugin<Metric> new_metric(const Component<Metric>& component) {
  return component.build({.class_names = numbered_classes(kStandInClasses), .predicts_masks = true});
}

/// Ranks, each with a metric of its own, take batches in turn. The first then computes.
MetricResult result_of(const std::vector<Plugin<Metric>>& ranks, int64_t batch_size) {
  std::vector<at::Tensor> records;
  for (int64_t first = 0; first < kScoredSamples; first += batch_size) {
    const Batch batch = stand_in_batch(first, std::min(first + batch_size, kScoredSamples));
    const Plugin<Metric>& metric = ranks[records.size() % ranks.size()];
    records.push_back(metric.call(checked_records, stand_in_predictions(batch), batch));
    demand(records.back().size(1) == records.front().size(1), "its records' columns differ between batches");
  }
  return ranks.front().call(checked_result, at::cat(records));
}

void check_ranges(const Component<Metric>& component) {
  const Plugin<Metric> metric = new_metric(component);
  const std::vector<Score> declared = metric.call(&Metric::scores);
  demand(!declared.empty(), "it declares no score");
  const Scores scores = result_of({metric}, kScoredSamples).scores;
  for (const Score& score : declared) {
    const double value = scores.at(score.name);
    demand(value >= score.lowest && value <= score.highest, "'", score.name, "' is ", value, ", outside ",
           score.lowest, " to ", score.highest);
  }
}

void require_same_result(const MetricResult& actual, const MetricResult& whole, const std::string& how) {
  constexpr double kRounding = 1e-6;  // A batch's size may decide how ATen rounds in fp32.
  for (const auto& [name, expected] : whole.scores) {
    const double value = actual.scores.at(name);
    demand(value == expected || std::abs(value - expected) <= kRounding * std::abs(expected), "'", name,
           "' is ", value, " ", how, ", but ", expected,
           " in one batch; keep no state, and record each sample on its own");
  }
  demand(std::ranges::equal(actual.tables, whole.tables,
                            [&](const Table& a, const Table& b) {
                              return a.rows == b.rows && a.columns == b.columns &&
                                     a.values.allclose(b.values, kRounding, 0, /*equal_nan=*/true);
                            }),
         "its tables ", how, " differ from those of one batch");
}

void check_splits(const Component<Metric>& component) {
  const Plugin<Metric> used = new_metric(component);
  const MetricResult whole = result_of({used}, kScoredSamples);
  for (const int64_t batch_size : {1, 4, 13}) {
    const std::string how = concat("in batches of ", batch_size);
    require_same_result(result_of({new_metric(component)}, batch_size), whole, how);
    require_same_result(result_of({new_metric(component), new_metric(component)}, batch_size), whole,
                        how + " on two ranks");
  }
  require_same_result(result_of({used}, kScoredSamples), whole, "in a second evaluation");
}

}  // namespace

Contract metric_contract(const Component<Metric>& metric) {
  return {{"it computes its declared scores, within their ranges", [=] { check_ranges(metric); }},
          {"its result does not depend on how samples are split", [=] { check_splits(metric); }}};
}

}  // namespace dtengine
