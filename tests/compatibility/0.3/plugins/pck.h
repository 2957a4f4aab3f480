#pragma once

#include <ATen/ATen.h>

#include "dtengine/error.h"
#include "dtengine/metric.h"
#include "points.h"

namespace keypoints {

/// The percentage of correct keypoints, as a fraction.
class Pck : public dtengine::Metric {
 public:
  struct Options {
    double radius = 2;

    void declare(dtengine::Schema& schema) {
      schema.add("radius", radius, "in pixels of the stored image").above(0);
    }
  };

  Pck(const Options& options, const Context& context)
      : radius_(options.radius), names_(context.class_names) {}

  std::vector<dtengine::Score> scores() const override { return {{.name = "pck"}}; }

  /// For each image and point: 1 for a hit, 0 for a miss, and NaN if it is hidden.
  at::Tensor records(const dtengine::Predictions& predictions, const dtengine::Batch& batch) const override {
    if (!batch.fields.contains(kField)) throw dtengine::InputError("it needs data with keypoints");
    std::vector<double> hits;
    for (int64_t image = 0; image < batch.size(); ++image) {
      for (const std::optional<double> error : errors_of(predictions, batch, image))
        hits.push_back(error ? static_cast<double>(*error <= radius_) : NAN);
    }
    return at::tensor(hits).view({batch.size(), -1});
  }

  dtengine::MetricResult compute(const at::Tensor& records) const override {
    return {.scores = {{"pck", records.nanmean().nan_to_num().item<double>()}},
            .tables = {{.name = "point_pck",
                        .rows = names_,
                        .columns = {"pck"},
                        .values = records.nanmean(0).unsqueeze(1)}}};
  }

 private:
  double radius_;
  std::vector<std::string> names_;
};

}  // namespace keypoints
