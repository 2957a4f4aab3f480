// Brings an MLflow run up to date with a run's folder. The server says what it has, so this can be cut off at
// any point, and done again.
#pragma once

#include "engine/runlog/run_folder.h"
#include "engine/tracking/mlflow_client.h"
#include "engine/tracking/options.h"

namespace dtengine {

/// How far the latest checkpoint goes. A resume drops any later line of metrics.jsonl, and MLflow can drop no
/// value, so those lines are not sent.
struct SavedSteps {
  int64_t trained = 0;
  int64_t evaluated = 0;
};

/// If the run `has_ended`, it also sends its status, its report and any final weights.
void sync_with_mlflow(const MlflowClient& client, const MlflowOptions& options, const RunFolder& folder,
                      SavedSteps saved, bool has_ended);

}  // namespace dtengine
