// From a class for each pixel to objects.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "dtengine/dataset.h"

#pragma GCC visibility push(default)
namespace dtengine {

/// An object for each region of one class, whose pixels touch at a side or a corner. `labels` has the
/// objects' label for each of the map's, or kNoLabel for a class that has no objects.
std::vector<Object> objects_in_class_map(const Field& map, std::span<const int64_t> labels);

/// The label of the class that has a usual name of the background, or kNoLabel. Where a class map's classes
/// are named by their values, that is the one of 0 or black.
int64_t background_label_of_map(const std::vector<std::string>& class_names);

}  // namespace dtengine
#pragma GCC visibility pop
