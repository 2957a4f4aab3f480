// Labels, boxes, points and masks on RGB images, for people to look at.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "dtengine/drawing.h"

namespace dtengine {

/// Scaled so that its longer side is `side`.
Size fitted_size(Size size, int side);

/// Tints the pixels of each class but `untinted`, and names those classes in a legend along the bottom.
void draw_class_map(Image& image, const Field& map, const std::vector<std::string>& class_names,
                    int64_t untinted = -1);

/// Each mark in its class's colour, with its name. A class that is named "background" is not tinted.
void draw(Image& image, const Drawing& drawing, const std::vector<std::string>& class_names);

/// Throws InputError unless the name ends in .png, .jpg or .jpeg.
void check_image_name(const std::filesystem::path& path);
void save_image(const std::filesystem::path& path, const Image& image);
/// A grey PNG of class indices: of 8 bits, or of 16 for more than 255 `classes`. No class is the highest
/// value.
void save_class_map(const std::filesystem::path& path, const Field& map, int64_t classes);
/// Whether one of those two wrote the file.
bool is_drawing(const std::filesystem::path& path);

}  // namespace dtengine
