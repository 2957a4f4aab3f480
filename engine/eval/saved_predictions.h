#pragma once

#include "dtengine/task.h"
#include "engine/data/sample_source.h"
#include "engine/distributed/process_group.h"
#include "engine/util/files.h"

namespace dtengine {

/// A JSON list of the entries that the task gives for each image.
class SavedPredictions {
 public:
  SavedPredictions(const SampleSource& source, const Plugin<Task>& task) : source_(source), task_(task) {}

  void add(const Predictions& predictions, const Batch& batch);
  /// Every rank must call this, and the first writes.
  void write(const ProcessGroup& ranks, const fs::path& path) const;

 private:
  const SampleSource& source_;
  const Plugin<Task>& task_;
  std::string entries_;  ///< Each after a comma.
};

}  // namespace dtengine
