#pragma once

#include "engine/data/normalizer.h"
#include "engine/train/set_up.h"
#include "engine/train/target.h"
#include "engine/util/files.h"

namespace dtengine {

/// A target's model with its preprocessing, for use without its data.
class Predictor {
 public:
  /// Throws one InputError for all that is wrong. Blocks are not yet fused.
  /// A detector gives all down to `min_score`, if that is below its own limit.
  Predictor(const Target& target, const std::vector<std::string>& overrides, Use use,
            std::optional<double> min_score = {});

  const Config& config() const { return loaded_.config; }
  const Device& device() const { return *device_; }
  const Network& network() const { return network_; }
  const ModelCard& card() const { return card_; }

  /// False if there were no blocks.
  bool fuse();
  /// As the model is now, fused or not.
  SavedWeights weights() const;

  /// The file as it will be seen: upright, if the config says so. Throws InputError.
  Picture open(const fs::path& path) const;
  /// For a batch of one.
  Predictions predict(const Picture& picture) const;

 private:
  LoadedConfig loaded_;
  std::unique_ptr<Device> device_;
  ModelCard card_;
  Network network_;
  std::unique_ptr<Preprocessor> preprocessor_;
  std::unique_ptr<Normalizer> normalizer_;
  int64_t step_ = 0;
  bool is_fused_ = false;
  mutable bool has_warned_of_size_ = false;
};

}  // namespace dtengine
