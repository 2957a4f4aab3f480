// A metric notes facts about each sample, then scores all the notes. The engine gathers them from every rank.
#include "dtengine/metric.h"

#include "dtengine/plugin.h"

namespace {

class ConfidentAccuracy : public dtengine::Metric {
 public:
  struct Options {
    double threshold = 0.5;

    void declare(dtengine::Schema& schema) {
      schema.add("threshold", threshold, "the probability that the true class needs").above(0).at_most(1);
    }
  };

  explicit ConfidentAccuracy(const Options& options) : threshold_(options.threshold) {}

  // These names can be used in eval.stop_at and eval.monitor.
  std::vector<dtengine::Score> scores() const override { return {{.name = "my_metric"}}; }

  // A row for each sample. A mean here would make the score depend on the batch size.
  at::Tensor records(const dtengine::Predictions& predictions, const dtengine::Batch& batch) const override {
    if (!predictions.logits.defined() || !batch.labels.defined())
      throw dtengine::InputError("it needs a model that gives logits, and data with a class for each image");
    return predictions.logits.softmax(1).gather(1, batch.labels.unsqueeze(1));
  }

  dtengine::MetricResult compute(const at::Tensor& records) const override {
    return {.scores = {{"my_metric", records.ge(threshold_).mean(at::kDouble).item<double>()}}};
  }

 private:
  double threshold_;
};

}  // namespace

DTENGINE_PLUGIN(registry) {
  registry.add<ConfidentAccuracy>("my_metric", "How often the true class gets a high probability");
}
