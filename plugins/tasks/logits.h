// What the tasks that read logits share.
#pragma once

#include <ATen/ATen.h>

#include "dtengine/detection/boxes.h"
#include "dtengine/task.h"

namespace tasks {

using dtengine::Answer;
using dtengine::AnswerOptions;
using dtengine::Batch;
using dtengine::concat;
using dtengine::DatasetInfo;
using dtengine::fixed_text;
using dtengine::InputError;
using dtengine::Predictions;
using dtengine::Review;
using dtengine::Value;

inline std::vector<double> numbers_in(const at::Tensor& tensor) {
  const at::Tensor plain = tensor.to(at::kCPU, at::kDouble).contiguous();
  return {plain.const_data_ptr<double>(), plain.const_data_ptr<double>() + plain.numel()};
}

/// [classes], in float64 on the CPU.
inline at::Tensor logits_of_image(const Predictions& predictions, int64_t image) {
  if (!predictions.logits.defined() || predictions.logits.dim() != 2)
    throw InputError(
        "it needs a model that gives logits of [N, classes]; set 'task' to one that suits the model");
  return predictions.logits[image].to(at::kCPU, at::kDouble);
}

/// The `count` classes with the highest `scores`.
inline Answer best_classes(const dtengine::TaskContext& context, const at::Tensor& scores, int64_t count,
                           const at::Tensor& shown_logits) {
  const auto [sorted, labels] = scores.sort(/*stable=*/true, 0, /*descending=*/true);
  Answer answer;
  Value classes = Value::list();
  for (int64_t i = 0; i < std::min(count, scores.numel()); ++i) {
    const std::string name = context.class_name(labels[i].item<int64_t>());
    const auto score = sorted[i].item<double>();
    classes.children.push_back(Value::map({{"name", Value::string(name)}, {"score", Value::number(score)}}));
    answer.text += concat("  ", name, ' ', fixed_text(score, 4));
    answer.drawing.caption += concat(i > 0 ? "\n" : "", name, ' ', fixed_text(score, 2));
  }
  answer.json.set("classes", classes);
  if (!shown_logits.defined()) return answer;
  answer.json.set("logits", Value::numbers(numbers_in(shown_logits)));
  std::string& line = answer.details.emplace_back("logits:");
  for (const double value : numbers_in(shown_logits)) line += concat(' ', value);
  return answer;
}

/// Hinton et al., 2015: T^2 times the Kullback-Leibler divergence of the softened shares, over dimension 1.
inline at::Tensor softened_divergence(const at::Tensor& student, const at::Tensor& teacher,
                                      double temperature) {
  const auto softened = [&](const at::Tensor& logits) {
    return (dtengine::at_least_float(logits) / temperature).log_softmax(1);
  };
  return at::kl_div(softened(student), softened(teacher), at::Reduction::None, /*log_target=*/true).sum(1) *
         (temperature * temperature);
}

}  // namespace tasks
