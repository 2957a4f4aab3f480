#pragma once

#include <memory>
#include <optional>

#include "engine/data/loader.h"
#include "engine/data/normalizer.h"
#include "engine/distributed/job.h"
#include "engine/experiment/object_limits.h"
#include "engine/experiment/set_up.h"
#include "engine/experiment/task_choice.h"
#include "engine/experiment/trained_samples.h"

namespace dtengine {

/// What it takes to feed a model from one data set.
struct Feed {
  const SampleSource& source;
  const Device& device;
  const Normalizer& normalize;
  LoaderSettings loading;
};

/// What every command builds from a config: the device, the data, the model and the task. `Training`,
/// `Scoring` and `Predictor` add their own parts, and then throw one InputError for all that is wrong. It
/// writes no file.
class Experiment {
 public:
  Experiment(const Experiment&) = delete;
  Experiment& operator=(const Experiment&) = delete;

  const Job& job() const { return job_; }
  const Config& config() const { return loaded_.config; }
  const Registry& registry() const { return loaded_.registry; }
  const Device& device() const { return *device_; }
  const ModelCard& card() const { return card_; }
  const Network& network() const { return network_; }
  const Plugin<Model>& model() const { return network_.model; }
  const ChosenTask& task() const { return task_; }
  const ObjectLimits& object_limits() const { return object_limits_; }
  /// What the model has been trained on, and is about to be. Only rank 0 knows.
  const TrainedSamples& trained_samples() const { return trained_samples_; }
  Rng rng() const { return Rng(config().seed); }
  Feed feed(const SampleSource& source) const;

 protected:
  /// What is `given` takes the place of the config's `weights`. Every rank of `job` must do this together.
  /// With a `host`, it runs on that one's device.
  Experiment(const Job& job, LoadedConfig loaded, Start given, const Experiment* host = nullptr);
  ~Experiment() = default;

  LoadedConfig& loaded() { return loaded_; }
  const LoadedConfig& loaded() const { return loaded_; }
  const Datasets& data() const { return data_; }
  const Normalizer& normalizer() const { return *normalizer_; }
  bool resumes() const { return resumes_; }
  int64_t step_of_weights() const { return step_of_weights_; }

  /// Once set-up has no problems: checks that all ranks have the same, and gives them rank 0's weights.
  ProcessGroup connect_ranks() const;

 private:
  void build_model(const Start& start);
  void fit_data(const std::string& key, SampleSource* source);

  const Job& job_;
  LoadedConfig loaded_;
  std::shared_ptr<Device> device_;
  Datasets data_;
  TrainedSamples trained_samples_;
  ModelCard card_;
  ObjectLimits object_limits_;
  std::unique_ptr<Normalizer> normalizer_;
  Network network_;
  ChosenTask task_;
  bool resumes_ = false;
  int64_t step_of_weights_ = 0;
};

}  // namespace dtengine
