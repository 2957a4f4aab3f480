// scikit-learn's definitions, but that a class for which a figure is undefined is left out of its mean.
#include <ATen/ATen.h>

#include <algorithm>
#include <numeric>

#include "dtengine/error.h"
#include "dtengine/metric.h"
#include "dtengine/plugin.h"

namespace {

double f1(double hits, double predicted, double positives) {
  return 2 * hits / (predicted + positives);
}

struct Curve {
  double average_precision = NAN;
  double auc = NAN;
  double best_threshold = NAN;
  double best_f1 = NAN;
};

/// Samples of equal score are passed together.
Curve curve_of(const at::Tensor& any_scores, const at::Tensor& any_truth) {
  const auto [sorted, order] = any_scores.sort(/*stable=*/true, 0, /*descending=*/true);
  const at::Tensor ordered = any_truth.index_select(0, order);
  const auto scores = sorted.accessor<double, 1>();
  const auto truth = ordered.accessor<bool, 1>();
  const auto positives = any_truth.sum().item<double>();
  if (positives == 0) return {};
  Curve curve{.average_precision = 0, .auc = 0, .best_f1 = 0};
  double hits = 0;
  double earlier_hits = 0;
  double earlier_misses = 0;
  for (int64_t i = 0; i < scores.size(0); ++i) {
    hits += truth[i] ? 1 : 0;
    if (i + 1 < scores.size(0) && scores[i + 1] == scores[i]) continue;
    const auto passed = static_cast<double>(i + 1);
    curve.average_precision += (hits - earlier_hits) / positives * hits / passed;
    curve.auc += (passed - hits - earlier_misses) * (hits + earlier_hits) / 2;
    if (f1(hits, passed, positives) > curve.best_f1) {
      curve.best_f1 = f1(hits, passed, positives);
      curve.best_threshold = scores[i];
    }
    earlier_hits = hits;
    earlier_misses = passed - hits;
  }
  curve.auc /= positives * earlier_misses;
  return curve;
}

class PrecisionRecall : public dtengine::Metric {
 public:
  struct Options {
    double threshold = 0.5;

    void declare(dtengine::Schema& schema) {
      schema
          .add("threshold", threshold,
               "in multi-label data, the probability from which a class counts as predicted")
          .above(0)
          .below(1);
    }
  };

  PrecisionRecall(const Options& options, const Context& context)
      : threshold_(options.threshold), class_names_(context.class_names) {}

  std::vector<dtengine::Score> scores() const override {
    return {{.name = "map"},
            {.name = "macro_f1"},
            {.name = "micro_f1"},
            {.name = "macro_precision", .is_detail = true},
            {.name = "macro_recall", .is_detail = true},
            {.name = "auc", .is_detail = true}};
  }

  /// A row for each sample: its probabilities, and then its multi-hot vector, or its label and the predicted
  /// one.
  at::Tensor records(const dtengine::Predictions& predictions, const dtengine::Batch& batch) const override {
    const auto multi_hot = batch.fields.find(dtengine::kMultiHot);
    if (!predictions.logits.defined() || predictions.logits.dim() != 2 ||
        (multi_hot == batch.fields.end() && !batch.labels.defined()))
      throw dtengine::InputError(
          "it needs a model that gives logits, and data with one or more classes for each image");
    const at::Tensor logits = predictions.logits.to(at::kDouble);
    const bool is_multi_label = multi_hot != batch.fields.end();
    const at::Tensor shares = (is_multi_label ? logits.sigmoid() : logits.softmax(1))
                                  .slice(1, 0, std::ssize(class_names_))
                                  .nan_to_num();
    // A last column tells the two apart.
    if (is_multi_label) return at::cat({shares, multi_hot->second, logits.new_ones({batch.size(), 1})}, 1);
    return at::cat({shares, at::stack({batch.labels, logits.argmax(1), at::zeros_like(batch.labels)}, 1)}, 1);
  }

  dtengine::MetricResult compute(const at::Tensor& records) const override {
    const int64_t classes = std::ssize(class_names_);
    const at::Tensor shares = records.slice(1, 0, classes);
    const bool is_multi_label = records[0][-1].item<double>() != 0;
    const auto one_hot = [&](int64_t column) {
      return records.slice(1, column, column + 1).eq(at::arange(classes));
    };
    const at::Tensor truth = is_multi_label ? records.slice(1, classes, 2 * classes).gt(0) : one_hot(classes);
    const at::Tensor predicted = is_multi_label ? shares.ge(threshold_) : one_hot(classes + 1);

    std::vector<double> rows;
    for (int64_t label = 0; label < classes; ++label) {
      const at::Tensor own = truth.select(1, label);
      const auto positives = own.sum().item<double>();
      const auto chosen = predicted.select(1, label).sum().item<double>();
      const auto hits = (own & predicted.select(1, label)).sum().item<double>();
      const Curve curve = curve_of(shares.select(1, label), own);
      const auto share = [&](double whole) {
        return chosen + positives == 0 ? NAN : hits / std::max(whole, 1.0);
      };
      rows.insert(rows.end(),
                  {f1(hits, chosen, positives), share(chosen), share(positives), curve.average_precision,
                   curve.auc, curve.best_threshold, curve.best_f1, positives});
    }
    const at::Tensor table = at::tensor(rows).view({classes, -1});
    const auto mean = [&](int64_t column) {
      return table.select(1, column).nanmean().nan_to_num().item<double>();
    };
    const auto total = [](const at::Tensor& flags) { return flags.sum().item<double>(); };
    const double chosen = is_multi_label ? total(predicted) : static_cast<double>(records.size(0));
    return {.scores = {{"macro_f1", mean(0)},
                       {"macro_precision", mean(1)},
                       {"macro_recall", mean(2)},
                       {"map", mean(3)},
                       {"auc", mean(4)},
                       {"micro_f1", f1(total(truth & predicted), chosen, std::max(total(truth), 1.0))}},
            .tables = {{.name = "precision_recall",
                        .rows = class_names_,
                        .columns = {"f1", "precision", "recall", "ap", "auc", "best_threshold", "best_f1",
                                    "samples"},
                        .values = table}}};
  }

 private:
  double threshold_;
  std::vector<std::string> class_names_;
};

}  // namespace

DTENGINE_PLUGIN(registry) {
  registry.add<PrecisionRecall>(
      "precision_recall",
      "mAP, F1, precision, recall and ROC AUC for one label or many, and each class's best threshold");
}
