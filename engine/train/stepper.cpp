#include "engine/train/stepper.h"

#include <cmath>

namespace dtengine {
namespace {

void check_scalars(const NamedTensors& tensors) {
  for (const auto& [name, tensor] : tensors) {
    if (!tensor.defined() || tensor.numel() != 1)
      throw Error("its '" + name + "' is not one number; take the mean");
  }
}

/// The model's losses and statistics, and their total as `loss`, after the backward pass of `weight` times
/// that.
NamedTensors forward_and_backward(Model& model, const Batch& batch, double weight) {
  TrainOutput output = model.losses(batch);
  if (output.losses.empty()) throw Error("it gave no loss");
  check_scalars(output.losses);
  check_scalars(output.statistics);

  at::Tensor total;
  for (const auto& [name, loss] : output.losses) total = total.defined() ? total + loss : loss;
  (total * weight).backward();

  output.losses.merge(output.statistics);
  output.losses["loss"] = total;
  return std::move(output.losses);
}

}  // namespace

Stepper::Stepper(const Experiment& experiment, const Timeline& timeline, int64_t steps_done)
    : experiment_(experiment),
      timeline_(timeline),
      schedule_(experiment.config().schedule, experiment.optimizer().base_rate(), timeline,
                experiment.config().train.length),
      feed_(experiment.train_feed()),
      loader_(
          feed_.source,
          experiment.order().requests(timeline.position(steps_done), experiment.config().train.accumulate),
          feed_.loading),
      first_step_(steps_done),
      step_(steps_done) {}

Scores Stepper::step() {
  ++step_;
  // Dropout is thus a function of the step too, and a checkpoint needs no generator state.
  seed_generators(experiment_.rng().fork("step").fork(step_));
  if (!experiment_.model().object()->is_training()) experiment_.model().call(&Model::train, true);

  experiment_.optimizer().clear_gradients();
  NamedTensors totals;
  for (int piece = 0; piece < experiment_.config().train.accumulate; ++piece) {
    accumulate(feed_.normalize(loader_.next().value_or(Batch())), totals);
  }
  Scores values;
  for (const auto& [name, total] : totals) values[name] = total.item<double>();
  if (!std::isfinite(values.at("loss"))) report_not_finite(values);

  experiment_.optimizer().step(rate(step_));
  return values;
}

void Stepper::accumulate(const Batch& piece, NamedTensors& totals) const {
  const double share = static_cast<double>(piece.size()) / experiment_.config().data.batch_size;
  for (const auto& [name, value] : experiment_.model().call(forward_and_backward, piece, share)) {
    const at::Tensor weighted = value.detach().to(at::kDouble).reshape({}) * share;
    totals[name] = totals.contains(name) ? totals[name] + weighted : weighted;
  }
}

void Stepper::report_not_finite(const Scores& values) const {
  std::vector<std::string> bad;
  for (const auto& [name, value] : values) {
    if (!std::isfinite(value)) bad.push_back(concat(name, " is ", std::isnan(value) ? "NaN" : "infinite"));
  }
  std::vector<std::string> names;
  for (const int64_t index : experiment_.order().batch(timeline_.position(step_ - 1)))
    names.push_back(feed_.source.name_of(index));
  throw Error(
      concat("the loss is not finite at step ", step_, " (", join(bad), "; the rate was ", rate(step_),
             "). Earlier checkpoints are intact. Try a lower optimizer.lr, a warmup or optimizer.clip_norm, "
             "or look at the batch's samples:\n  ",
             join(names, names.size())));
}

}  // namespace dtengine
