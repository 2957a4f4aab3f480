#pragma once

#include "dtengine/task.h"
#include "engine/data/sample_source.h"
#include "engine/distributed/process_group.h"
#include "engine/util/files.h"

namespace dtengine {

/// The entries that the task gives for each image: as CSV if the path ends in .csv, and otherwise a JSON
/// list.
class SavedPredictions {
 public:
  SavedPredictions(const SampleSource& source, const Plugin<Task>& task, fs::path path)
      : source_(source), task_(task), path_(std::move(path)) {}

  void add(const Predictions& predictions, const Batch& batch);
  /// Every rank must call this, and the first writes.
  void write(const ProcessGroup& ranks) const;

 private:
  bool is_csv() const { return lower_case(path_.extension().string()) == ".csv"; }

  const SampleSource& source_;
  const Plugin<Task>& task_;
  fs::path path_;
  std::string entries_;  ///< Each after a comma.
};

}  // namespace dtengine
