// The part of COCO's evaluation that looks at one image at a time.
#pragma once

#include <array>
#include <cstdint>
#include <vector>

#include "dtengine/dataset.h"

namespace coco {

enum class Kind : uint8_t { kBoxes, kMasks };

inline constexpr int kThresholds = 10;  ///< Of the IoU, from 0.5 to 0.95.
inline constexpr int kSizes = 4;        ///< All, small, medium and large.

/// A detection or a true object. It is all doubles, so that a list of them is a tensor.
struct Record {
  double kind;
  double label;
  double rank;  ///< By score, within its image and class; -1 for a true object.
  double score;
  /// Bit `size * kThresholds + threshold` of each: whether it is right there, and whether it counts at all.
  double hits;
  double counts;

  static constexpr int64_t kColumns = 6;
  static uint64_t bit(int size, int threshold) { return uint64_t{1} << ((size * kThresholds) + threshold); }
};

/// Adds a record for each true object, and for the `most` best detections of each class.
void match_image(const std::vector<dtengine::Object>& detections, const std::vector<dtengine::Object>& truths,
                 Kind kind, int most, std::vector<Record>& records);

}  // namespace coco
