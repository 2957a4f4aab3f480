#pragma once

#include <map>
#include <utility>
#include <vector>

#include "engine/data/sample_source.h"
#include "engine/distributed/group.h"
#include "engine/util/json.h"

namespace dtengine {

/// What an evaluation got wrong, for the report: which classes are taken for which, and the worst samples.
class Mistakes {
 public:
  void add(const Predictions& predictions, const Batch& batch);

  /// Every rank must call this. The first gets `confusion` and `worst`, as in mistakes.json.
  Json gather(const Group& ranks, const SampleSource& source) const;

 private:
  void add_guesses(const at::Tensor& logits, const Batch& batch);
  void add_detections(const std::vector<Object>& found, const Original& original, int64_t index);

  std::map<std::pair<int64_t, int64_t>, int64_t> counts_;  ///< By true and guessed label.
  std::vector<Json> worst_;
};

}  // namespace dtengine
