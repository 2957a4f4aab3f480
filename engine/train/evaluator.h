#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "dtengine/component.h"
#include "dtengine/metric.h"
#include "dtengine/model.h"
#include "engine/data/loader.h"
#include "engine/data/normalizer.h"

namespace dtengine {

struct Evaluation {
  int64_t samples = 0;
  Scores scores;
};

/// What it takes to feed a model from one data set.
struct Feed {
  const SampleSource& source;
  const Normalizer& normalize;
  LoaderSettings loading;
};

class Evaluator {
 public:
  /// Throws InputError if two metrics give a score of the same name.
  Evaluator(const std::vector<Component<Metric>>& metrics, const MetricContext& context);

  const std::vector<Score>& scores() const { return scores_; }

  /// Scores the first `count` samples. Gives nothing if `should_stop` says so between two batches.
  std::optional<Evaluation> run(const Plugin<Model>& model, const Feed& feed, int64_t count,
                                int64_t batch_size, const std::function<bool()>& should_stop) const;

 private:
  std::vector<Plugin<Metric>> metrics_;
  std::vector<Score> scores_;
};

/// "top1 0.8710  loss 0.3512", in the order of `declared`.
std::string scores_text(const Scores& scores, const std::vector<Score>& declared);

}  // namespace dtengine
