// A part of `concat` that has class maps, where another part has objects.
#pragma once

#include "dtengine/dataset.h"

namespace dtengine {

/// Gives each region of a class as an object. Nothing is lost: the engine fills the same map from them again.
class ClassMapPart {
 public:
  /// Changes `info` to that of the objects, which have no class for the background.
  explicit ClassMapPart(DatasetInfo& info);

  void convert(StoredSample& sample) const;

 private:
  int64_t background_;
  std::vector<int64_t> labels_;  ///< The objects' label for each of the map's.
};

}  // namespace dtengine
