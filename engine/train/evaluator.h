#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "dtengine/component.h"
#include "dtengine/metric.h"
#include "dtengine/model.h"
#include "engine/data/loader.h"
#include "engine/data/normalizer.h"
#include "engine/data/order.h"
#include "engine/distributed/job.h"

namespace dtengine {

struct Evaluation {
  int64_t samples = 0;
  Scores scores;
};

/// What it takes to feed a model from one data set.
struct Feed {
  const SampleSource& source;
  const Device& device;
  const Normalizer& normalize;
  LoaderSettings loading;
};

class Evaluator {
 public:
  /// Throws InputError if two metrics give a score of the same name.
  Evaluator(const std::vector<Component<Metric>>& metrics, const MetricContext& context);

  const std::vector<Score>& scores() const { return scores_; }

  /// Scores the first `count` samples, each once, and gives every rank the scores that rank 0 computed.
  /// Gives nothing if a stop signal reaches any rank meanwhile.
  std::optional<Evaluation> run(const Job& job, const Plugin<Model>& model, const Feed& feed, int64_t count,
                                int64_t batch_size) const;

 private:
  /// By metric.
  using Records = std::vector<at::Tensor>;

  /// Returns how many samples it got through.
  int64_t collect(const Job& job, const Plugin<Model>& model, const Feed& feed, Range range,
                  int64_t batch_size, Records& records) const;
  Scores compute(const Group& ranks, const Records& own) const;

  std::vector<Plugin<Metric>> metrics_;
  std::vector<Score> scores_;
};

/// "top1 0.8710  loss 0.3512", in the order of `declared`.
std::string scores_text(const Scores& scores, const std::vector<Score>& declared);

}  // namespace dtengine
