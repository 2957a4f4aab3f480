// Making way in a run's folder without losing what is there.
#pragma once

#include "engine/runlog/run_folder.h"

namespace dtengine {

/// Whether the folder shows that its run once had a checkpoint or finished, whatever is left of that.
bool has_saved_before(const RunFolder& folder);

/// Keeps the weights, the result, the config and the metrics as earlier_NAME, or with the next free number.
/// The final weights and the result leave their places, and so do the best weights unless they `stay_best`.
void keep_as_earlier(const RunFolder& folder, bool stay_best);

/// Moves the run's own files, and no others, to a new folder NAME.old1, or the next free number.
void move_aside(const RunFolder& folder);

}  // namespace dtengine
