// Brings an MLflow run up to date with a run's folder. The server says what it has, so this can be cut off at
// any point, and done again.
#pragma once

#include <optional>

#include "engine/runlog/run_folder.h"
#include "engine/tracking/options.h"
#include "engine/tracking/remote_run.h"

namespace dtengine {

/// Both members throw Error if the server fails.
class MlflowSync {
 public:
  MlflowSync(const MlflowClient& client, const MlflowOptions& options, const RunFolder& folder)
      : client_(client), options_(options), folder_(folder) {}

  /// While the run goes on. Unless the previous call failed, it reads only what is new in metrics.jsonl.
  void send_progress(SavedSteps saved);
  /// The status, and then all that the server lacks, with the report and any final weights.
  void send_ending(SavedSteps saved) const;

 private:
  /// Finds the folder's MLflow run, or creates one if the server has none with the folder's history.
  RemoteRun open_run(const RunRecord& record, SavedSteps saved) const;
  /// False if the server does not serve the run's artifacts.
  bool upload(const RemoteRun& run, const RunRecord& record, const fs::path& file) const;

  const MlflowClient& client_;
  const MlflowOptions& options_;
  const RunFolder& folder_;
  /// These three are valid while every request has succeeded.
  std::optional<RemoteRun> run_;
  uint64_t bytes_read_ = 0;
  std::vector<Json> unsent_lines_;
};

}  // namespace dtengine
