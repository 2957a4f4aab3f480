#pragma once

#include <memory>
#include <optional>

#include "engine/data/order.h"
#include "engine/distributed/step_exchange.h"
#include "engine/optim/optimizer.h"
#include "engine/train/evaluator.h"
#include "engine/train/set_up.h"
#include "engine/train/stop_rule.h"

namespace dtengine {

/// Everything that a config describes, built and tried out. It writes no file.
class Experiment {
 public:
  /// Throws one InputError for all that is wrong with the config, the data and how they fit together.
  /// What is `given` takes the place of the config's `weights`. For Purpose::kEvaluation, blocks are
  /// fused. Every rank of `job` must do this together.
  Experiment(const Job& job, LoadedConfig loaded, Start given = {});

  const Job& job() const { return job_; }
  const Config& config() const { return loaded_.config; }
  /// The keys that the config does not leave to their defaults.
  std::set<std::string> given_keys() const;
  const Registry& registry() const { return loaded_.registry; }
  const Device& device() const { return *device_; }
  /// The device, and the number of ranks.
  std::string hardware() const;
  const ModelCard& card() const { return card_; }
  const Network& network() const { return network_; }
  const Plugin<Model>& model() const { return network_.model; }
  /// As many as there are, or as `run` would start.
  int planned_ranks() const { return job_.size() > 1 ? job_.size() : config().distributed.processes; }
  Rng rng() const { return Rng(config().seed); }

  /// These need Purpose::kTraining.
  const Group& ranks() const { return ranks_; }
  const StepExchange& exchange() const { return *exchange_; }
  /// Null unless the precision is fp16.
  LossScaler* loss_scaler() const { return loss_scaler_.get(); }
  /// Null without `train.ema`.
  const WeightAverage* weight_average() const { return weight_average_.get(); }
  Feed train_feed() const { return feed(*data_.train); }
  const TrainingOrder& order() const { return *order_; }
  BatchCut batch_cut() const {
    return {.pieces = config().train.accumulate, .rank = job_.rank(), .ranks = job_.size()};
  }
  /// Whether gradients must wait for the end of the backward pass to be summed over ranks.
  bool sums_gradients_late() const { return sums_gradients_late_; }
  bool uses_cuda_graphs() const { return config().train.cuda_graphs && device_->is_gpu(); }
  Optimizer& optimizer() const { return *optimizer_; }
  /// Of all modules but the norms that are frozen.
  void enter_training_mode() const;
  const StopRule& stop_rule() const { return stop_rule_; }

  /// Null without validation data, in which case the three after it cannot be used.
  const SampleSource* val_data() const { return data_.val.get(); }
  int64_t eval_batch_size() const;
  const std::vector<Score>& scores() const { return evaluator_->scores(); }
  std::optional<Evaluation> evaluate(const PredictionWatcher& watcher = {}) const;

 private:
  void build_model(const Start& start);
  void fit_data_to_model(const std::string& key, SampleSource* source);
  void prepare_evaluation();
  void prepare_training();
  void prepare_norms(const Start& start);
  void try_out();
  void connect_ranks();

  Feed feed(const SampleSource& source) const;

  const Job& job_;
  LoadedConfig loaded_;
  std::unique_ptr<Device> device_;
  Datasets data_;
  ModelCard card_;
  std::unique_ptr<Normalizer> normalizer_;
  Network network_;
  std::unique_ptr<Evaluator> evaluator_;
  StopRule stop_rule_;
  std::unique_ptr<TrainingOrder> order_;
  std::unique_ptr<Optimizer> optimizer_;
  std::vector<std::shared_ptr<torch::nn::Module>> frozen_norms_;
  std::unique_ptr<LossScaler> loss_scaler_;
  std::unique_ptr<WeightAverage> weight_average_;
  Group ranks_;
  bool sums_gradients_late_ = false;
  std::unique_ptr<StepExchange> exchange_;
};

}  // namespace dtengine
