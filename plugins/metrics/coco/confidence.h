// Precision, recall and F1 against the least confidence that is kept, over all classes together.
#pragma once

#include <span>

#include "dtengine/metric.h"
#include "matching.h"

namespace coco {

std::vector<dtengine::Score> confidence_scores();

/// Adds those scores, at the threshold with the best F1, and a table of others. It takes boxes at an IoU of
/// 0.5.
void add_confidence_results(std::span<const Record> records, dtengine::MetricResult& result);

}  // namespace coco
