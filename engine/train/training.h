#pragma once

#include <memory>

#include "engine/data/order.h"
#include "engine/distributed/step_exchange.h"
#include "engine/eval/validation.h"
#include "engine/optim/model_optimizer.h"
#include "engine/train/early_stopping.h"
#include "engine/train/objective.h"

namespace dtengine {

/// An experiment with all that its steps need, built and tried out.
class Training : public Experiment {
 public:
  Training(const Job& job, LoadedConfig config, Start given = {});

  /// The keys that the config does not leave to their defaults.
  std::set<std::string> given_keys() const;
  /// The device, and the number of ranks.
  std::string hardware() const;
  /// As many as there are, or as `run` would start.
  int planned_ranks() const { return job().size() > 1 ? job().size() : config().distributed.processes; }

  Feed train_feed() const { return feed(*data().train); }
  const TrainingOrder& order() const { return *order_; }
  BatchCut batch_cut() const {
    return {.micro_batches = config().train.accumulate, .rank = job().rank(), .ranks = job().size()};
  }
  const TrainingObjective& objective() const { return *objective_; }
  ModelOptimizer& optimizer() const { return *optimizer_; }
  const EarlyStopping& early_stopping() const { return early_stopping_; }
  /// Of all modules but the norms that are frozen.
  void enter_training_mode() const;

  const ProcessGroup& ranks() const { return ranks_; }
  const StepExchange& exchange() const { return *exchange_; }
  /// Whether gradients must wait for the end of the backward pass to be summed over ranks.
  bool sums_gradients_late() const { return sums_gradients_late_; }

  /// Each is null unless the config asks for it.
  LossScaler* loss_scaler() const { return loss_scaler_.get(); }
  const Ema* ema() const { return ema_.get(); }
  const Validation* validation() const { return validation_.get(); }

 private:
  void prepare_order();
  void prepare_optimizer();
  void prepare_norms();
  void try_out();
  void share_norms();

  std::unique_ptr<Validation> validation_;
  EarlyStopping early_stopping_;
  std::unique_ptr<TrainingOrder> order_;
  std::unique_ptr<TrainingObjective> objective_;
  std::unique_ptr<ModelOptimizer> optimizer_;
  std::vector<std::shared_ptr<torch::nn::Module>> frozen_norms_;
  std::unique_ptr<LossScaler> loss_scaler_;
  std::unique_ptr<Ema> ema_;
  ProcessGroup ranks_;
  bool sums_gradients_late_ = false;
  std::unique_ptr<StepExchange> exchange_;
};

}  // namespace dtengine
