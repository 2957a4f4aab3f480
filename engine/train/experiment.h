#pragma once

#include <initializer_list>
#include <memory>
#include <optional>

#include "engine/data/order.h"
#include "engine/distributed/step_exchange.h"
#include "engine/optim/optimizer.h"
#include "engine/train/config.h"
#include "engine/train/evaluator.h"
#include "engine/train/stop_rule.h"
#include "engine/train/trained_weights.h"

namespace dtengine {

/// Everything that a config describes, built and tried out. It writes no file.
class Experiment {
 public:
  /// Throws one InputError for all that is wrong with the config, the data and how they fit together.
  /// `trained` takes the place of the config's `weights`.
  /// Every rank of `job` must do this together.
  Experiment(const Job& job, LoadedConfig loaded,
             const std::optional<TrainedWeights>& trained = std::nullopt);

  const Job& job() const { return job_; }
  const Config& config() const { return loaded_.config; }
  const Registry& registry() const { return loaded_.registry; }
  const Device& device() const { return *device_; }
  const ModelCard& card() const { return card_; }
  const Plugin<Model>& model() const { return model_; }
  Rng rng() const { return Rng(config().seed); }

  /// These need Purpose::kTraining.
  const Group& ranks() const { return ranks_; }
  const StepExchange& exchange() const { return *exchange_; }
  /// Null unless the precision is fp16.
  LossScaler* loss_scaler() const { return loss_scaler_.get(); }
  Feed train_feed() const { return feed(*train_data_); }
  const TrainingOrder& order() const { return *order_; }
  Optimizer& optimizer() const { return *optimizer_; }
  const StopRule& stop_rule() const { return stop_rule_; }

  /// Null without validation data, in which case the two after it cannot be used.
  const SampleSource* val_data() const { return val_data_.get(); }
  const std::vector<Score>& scores() const { return evaluator_->scores(); }
  std::optional<Evaluation> evaluate() const;

 private:
  /// Runs `build` unless there is already a problem with `key` or with one that it `needs`. What it throws
  /// becomes a problem with `key`.
  void stage(const std::string& key, std::initializer_list<const char*> needs,
             const std::function<void()>& build);

  void open_device();
  void open_data(const std::optional<TrainedWeights>& trained);
  void build_model(const std::optional<TrainedWeights>& trained);
  void prepare_evaluation();
  void prepare_training();
  void try_out();
  void connect_ranks();

  Feed feed(const SampleSource& source) const;
  int64_t eval_batch_size() const;

  const Job& job_;
  LoadedConfig loaded_;
  std::unique_ptr<Device> device_;
  std::unique_ptr<SampleSource> train_data_;
  std::unique_ptr<SampleSource> val_data_;
  ModelCard card_;
  std::unique_ptr<Normalizer> normalizer_;
  Plugin<Model> model_;
  ModelTraits traits_;
  std::unique_ptr<Evaluator> evaluator_;
  StopRule stop_rule_;
  std::unique_ptr<TrainingOrder> order_;
  std::unique_ptr<Optimizer> optimizer_;
  std::unique_ptr<LossScaler> loss_scaler_;
  Group ranks_;
  std::unique_ptr<StepExchange> exchange_;
};

}  // namespace dtengine
