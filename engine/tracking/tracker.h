#pragma once

#include <condition_variable>
#include <mutex>
#include <thread>

#include "engine/tracking/mlflow_sync.h"

namespace dtengine {

/// Keeps MLflow up to date from a thread of its own, so that no server can stall or fail a run. Without
/// options it does nothing.
class Tracker {
 public:
  Tracker(std::optional<MlflowOptions> options, RunFolder folder, SavedSteps saved)
      : options_(std::move(options)), folder_(std::move(folder)), saved_(saved) {}
  Tracker(const Tracker&) = delete;
  Tracker& operator=(const Tracker&) = delete;
  /// A run that leaves by an exception does not stay RUNNING on the server.
  ~Tracker();

  /// Sends what there is, and from then on whatever is saved.
  void start();
  void note_saved(SavedSteps saved);
  /// Once the result and the report are written. It waits while the server keeps answering, but after a stop
  /// signal only briefly.
  void finish();

 private:
  using Clock = std::chrono::steady_clock;

  void work(const MlflowOptions& options);
  bool goes_on(MlflowWait wait, bool is_last_sync);

  std::optional<MlflowOptions> options_;
  RunFolder folder_;
  std::mutex mutex_;
  std::condition_variable wakes_;
  SavedSteps saved_;
  bool has_news_ = true;
  std::optional<Clock::time_point> ended_;
  Clock::time_point last_movement_;
  bool has_answered_since_end_ = false;
  std::thread thread_;
};

}  // namespace dtengine
