// The record of the images that a model has been trained on. It is kept in the run's folder, and a run that
// starts from that model inherits it.
#pragma once

#include <vector>

#include "engine/data/sample_source.h"
#include "engine/runlog/run_folder.h"

namespace dtengine {

/// A set of hashes. An image is known by its content, which finds any copy of it; in data that is too large
/// to read for that, by its file, or by its name and size.
class TrainedSamples {
 public:
  /// Adds the folder's record, if it has one.
  void inherit(const RunFolder& folder);
  void write(const RunFolder& folder) const;

  /// Adds every sample. Of large data, only the images that could be copies of those in `val` are read.
  void add(const SampleSource& train, const SampleSource* val, bool reads_content);
  /// Adds the content of some samples, so that they are still known once they have been copied elsewhere.
  void add_content(const SampleSource& source, const std::vector<int64_t>& indices);

  struct Search {
    bool finds_copies = true;
    bool trusts_names = false;  ///< A name counts only within the data that gave it.
  };
  /// The samples of `val` that are in the record, in order.
  std::vector<int64_t> find(const SampleSource& val, Search search) const;

 private:
  bool has(uint64_t hash) const;
  void insert(const std::vector<uint64_t>& hashes);

  std::vector<int64_t> hashes_;  ///< In order.
};

}  // namespace dtengine
