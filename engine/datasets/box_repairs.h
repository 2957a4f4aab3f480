#pragma once

#include <cmath>
#include <functional>
#include <utility>

#include "engine/datasets/repairs.h"

namespace dtengine {

/// Mends what labelling tools get wrong in a box, and notes it. False if it is to be left out. `image` is
/// zero if it is unknown.
inline bool repair_box(Box& box, Size image, std::vector<Repair>& repairs,
                       const std::function<std::string()>& name) {
  const auto noted = [&](const char* what, bool keeps) {
    note_repair(repairs, what, name());
    return keeps;
  };
  if (!std::isfinite(box.width()) || !std::isfinite(box.height()))
    return noted("boxes that are not numbers are left out", false);
  if (box.width() == 0 || box.height() == 0) return noted("boxes of zero size are left out", false);
  if (box.is_empty()) {
    if (box.width() < 0) std::swap(box.left, box.right);
    if (box.height() < 0) std::swap(box.top, box.bottom);
    noted("boxes that were drawn backwards are turned round", true);
  }
  if (image == Size()) return true;

  const Box inside = box.within(Box::of({.size = image}));
  if (inside.is_empty()) return noted("boxes that lie outside their image are left out", false);
  // Rounding takes many a fraction over. Scores use the box as it is given, as COCO's tools do.
  const bool is_well_over = inside.width() < box.width() - 1 || inside.height() < box.height() - 1;
  return !is_well_over || noted("boxes that reach past the edge are clipped for training", true);
}

}  // namespace dtengine
