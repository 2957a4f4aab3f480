// How a command differs from the run that it resumes, and what follows from that.
#pragma once

#include <string>
#include <vector>

#include "engine/train/saved_run.h"
#include "engine/train/training.h"

namespace dtengine {

struct Change {
  std::string key;  ///< A config's dotted key, kTrainData, kValData or "classes".
  std::string text;
};
using Changes = std::vector<Change>;

/// Throws InputError if the config names other starting weights. The same weights at another place are fine.
void require_same_start(const Config& config, const SavedRun& saved);

/// Without what is free to change, and without where the data and the starting weights are.
Changes config_changes(const Config& config, const SavedRun& saved);

/// Between the `saved` data and the experiment's, which is `now`. A bad sample that has been repaired is no
/// change, and `state` forgets that it was skipped.
Changes data_changes(const Training& training, const Provenance& now, const SavedRun& saved, RunState& state);

/// Whether the scores so far are still what an evaluation of the same weights would give.
bool keep_scores(const Changes& changes, const Config& config);

/// An indented line for each.
std::string changes_text(const Changes& changes);

}  // namespace dtengine
