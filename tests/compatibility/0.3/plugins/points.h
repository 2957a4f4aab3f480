#pragma once

#include <cmath>
#include <optional>

#include "dtengine/batch.h"

namespace keypoints {

/// The field's name. It is [P, 3]: x, y, and whether the point is visible or, in a prediction, its
/// confidence.
inline constexpr const char* kField = "keypoints";

struct Point {
  double x;
  double y;
  double weight;
};

inline std::vector<Point> points_in(const dtengine::Fields& fields) {
  const std::span values = fields.at(kField).values();
  std::vector<Point> points;
  for (size_t i = 0; i < values.size(); i += 3) points.push_back({values[i], values[i + 1], values[i + 2]});
  return points;
}

/// For each point, how far off its prediction is in the stored image's pixels; nothing if it is hidden.
inline std::vector<std::optional<double>> errors_of(const dtengine::Predictions& predictions,
                                                    const dtengine::Batch& batch, int64_t image) {
  const std::vector<Point> truth = points_in(batch.originals.at(image).fields);
  const std::vector<Point> predicted = points_in(predictions.decoded.at(image));
  std::vector<std::optional<double>> errors(truth.size());
  for (size_t i = 0; i < truth.size(); ++i) {
    if (truth[i].weight != 0)
      errors[i] = std::hypot(predicted.at(i).x - truth[i].x, predicted.at(i).y - truth[i].y);
  }
  return errors;
}

}  // namespace keypoints
