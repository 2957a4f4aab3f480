// The "segmentation" of a COCO annotation: polygons in any usual form, or run lengths.
#pragma once

#include "plugins/datasets/coco/coco_file.h"
#include "plugins/datasets/coco/coco_json.h"

namespace dtengine::coco_json {

class OutlineReader {
 public:
  explicit OutlineReader(CocoOutlines& outlines) : outlines_(outlines) {}

  /// Adds the outline, and gives the annotation its place. Throws InputError.
  void read(json::value value, CocoAnnotation& annotation);

 private:
  /// A lone polygon may lack the outer brackets.
  void read_polygons(json::array list, CocoAnnotation& annotation);
  /// If it is the usual list of plain numbers. Otherwise it is left to be read again.
  bool keep_as_written(json::array& polygon, CocoAnnotation& annotation);
  /// Some tools give [x, y] pairs, or {"x": ..., "y": ...}.
  void read_coordinate_or_pair(json::value value, CocoAnnotation& annotation);
  void end_polygon(CocoAnnotation& annotation);
  void add_polygon(std::string_view text, size_t count, CocoAnnotation& annotation);
  void read_point_or_runs(json::object entry, CocoAnnotation& annotation);

  CocoOutlines& outlines_;
  std::vector<double> coordinates_;  ///< Of the polygon being read.
};

}  // namespace dtengine::coco_json
