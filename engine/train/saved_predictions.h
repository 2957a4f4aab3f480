#pragma once

#include "engine/data/sample_source.h"
#include "engine/distributed/group.h"
#include "engine/model/saved_weights.h"
#include "engine/util/files.h"

namespace dtengine {

/// A JSON list with an entry for each image of a classifier, or for each detection in COCO's results format.
class SavedPredictions {
 public:
  SavedPredictions(const SampleSource& source, const ModelCard& card) : source_(source), card_(card) {}

  void add(const Predictions& predictions, const Batch& batch);
  /// Every rank must call this, and the first writes.
  void write(const Group& ranks, const fs::path& path) const;

 private:
  void add_classes(const at::Tensor& logits, const Batch& batch);
  void add_objects(const std::vector<Object>& objects, int64_t index);

  const SampleSource& source_;
  const ModelCard& card_;
  std::string entries_;  ///< Each after a comma.
};

}  // namespace dtengine
