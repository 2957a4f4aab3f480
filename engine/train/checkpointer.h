// What goes into a checkpoint, and how a run is put back together from one.
#pragma once

#include <map>
#include <string>

#include "engine/config/difference.h"
#include "engine/report/run_folder.h"
#include "engine/train/experiment.h"
#include "engine/train/run_state.h"

namespace dtengine {

/// Every rank restores. Only rank 0 writes, since all ranks hold the same state after each step.
class Checkpointer {
 public:
  Checkpointer(const Experiment& experiment, RunFolder folder);

  struct Start {
    RunState state;
    std::string identity = "no checkpoint";  ///< Equal on ranks that found the same one.
    bool changed = false;  ///< Whether anything that affects training differs from the checkpoint's.
  };

  /// Restores the model and the optimizer from the newest good checkpoint, if there is one. Changes no file.
  /// Throws an InputError that lists what has changed since, unless that is allowed.
  Start restore(bool allow_changes);

  /// Makes the folder that of a run at `state`, by undoing what a later, lost part of the run wrote.
  void rewind_folder(const RunState& state) const;

  /// Throws, and writes nothing, if a weight is not finite.
  void save(const RunState& state) const;
  void save_best(NamedTensors weights, int64_t step);
  /// The model's present weights.
  void save_final(int64_t step) const;

 private:
  std::vector<Difference> changes_since(const TensorFile& checkpoint) const;
  NamedTensors optimizer_state() const;
  void restore_average(const NamedTensors& saved) const;
  /// Whether the best weights are those that training goes on with, and need not be saved twice.
  bool best_is_current(const RunState& state) const;
  void restore_optimizer(const NamedTensors& saved) const;
  TensorFile weights_file(NamedTensors tensors, int64_t step) const;

  const Experiment& experiment_;
  RunFolder folder_;
  CheckpointStore store_;
  Value resolved_config_;
  std::string inference_config_;
  std::map<std::string, std::string> data_fingerprints_;
  NamedTensors best_weights_;
  bool best_is_void_ = false;
};

}  // namespace dtengine
