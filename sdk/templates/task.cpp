// A task says what a model's outputs mean. This one takes the classes for ordered grades, and predicts a
// grade that may lie between two. share/dtengine/examples/keypoints has one with its own kind of annotation.
#include "dtengine/task.h"

#include <ATen/ATen.h>

#include "dtengine/plugin.h"

namespace {

using dtengine::Value;

class Grading : public dtengine::Task {
 public:
  struct Options {
    double tolerance = 0.5;

    void declare(dtengine::Schema& schema) {
      schema.add("tolerance", tolerance, "how far from the true grade a prediction may be").at_least(0);
    }
  };

  Grading(const Options& options, const Context& context) : Task(context), tolerance_(options.tolerance) {}

  dtengine::TaskTraits traits() const override {
    return {.default_loss = "cross_entropy",
            .default_metric = "accuracy",
            .trial_dataset = "{name: synthetic, classes: 5}",
            .trial_model = "{name: resnet, depth: 20}",
            .worst_legend = "The validation images whose predicted grade is furthest from the true one.",
            .answer_columns = {"grade"}};
  }

  void check(const dtengine::DatasetInfo& data) const override {
    if (!data.has_labels) throw dtengine::InputError("it needs data with a grade for each image");
  }

  // What `dtengine predict` prints, gives as JSON, and draws.
  dtengine::Answer answer(const dtengine::Predictions& predictions, int64_t image,
                          const dtengine::AnswerOptions& /*options*/) const override {
    const double grade = expected_grade(predictions, image);
    const std::string text = "grade " + dtengine::fixed_text(grade, 2);
    return {.json = Value::map({{"grade", Value::number(grade)}}),
            .text = "  " + text,
            .drawing = {.caption = text}};
  }

  // The report shows the validation images with the most badness.
  dtengine::Review review(const dtengine::Predictions& predictions, const dtengine::Batch& batch,
                          int64_t image) const override {
    const double error = std::abs(expected_grade(predictions, image) - batch.labels[image].item<double>());
    if (error <= tolerance_) return {};
    return {.badness = error, .drawing = {.caption = "off by " + dtengine::fixed_text(error, 2)}};
  }

 private:
  static double expected_grade(const dtengine::Predictions& predictions, int64_t image) {
    const at::Tensor probabilities = predictions.logits[image].to(at::kCPU, at::kDouble).softmax(0);
    return (probabilities * at::arange(probabilities.numel())).sum().item<double>();
  }

  double tolerance_;
};

}  // namespace

DTENGINE_PLUGIN(registry) {
  registry.add<Grading>("@NAME@", "Ordered grades, such as of a disease");
}
