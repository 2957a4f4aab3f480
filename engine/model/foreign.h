// Finding a model's tensors in a checkpoint that another trainer saved, under whatever wrappers it had.
#pragma once

#include <string>
#include <vector>

#include "engine/model/saved_weights.h"

namespace dtengine {

struct ForeignFit {
  /// Under the model's names. Those that it lacks are left in if they may be part of the network.
  NamedTensors tensors;
  std::vector<std::string>
      fresh;  ///< Tensors of the head that the file lacks. They have the model's own values.
  std::vector<std::string> notes;  ///< For the log.
};

/// Whether they do fit is for the caller to check. Throws InputError if the file has two networks that fit,
/// unless `prefix` chooses one.
ForeignFit fit_foreign(const SavedWeights& weights, const Model& model, int64_t classes,
                       const std::optional<std::string>& prefix);

/// Sums a first kernel over its colours for a model of grey images, or spreads a grey one over three, as timm
/// does. Returns a line for the log, or nothing.
std::string fit_input_channels(NamedTensors& weights, const Model& model, int channels);

}  // namespace dtengine
