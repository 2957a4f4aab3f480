// Labels, boxes and masks on RGB images, for people to look at.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "dtengine/dataset.h"

namespace dtengine {

/// Of a label at scale 1.
inline constexpr int kLabelHeight = 9;

/// Scaled so that its longer side is `side`.
Size fitted_size(Size size, int side);

/// White capitals on a bar of `color`. Letters lose their accents, and other scripts become question marks.
void draw_label(Image& image, int top, int left, const std::string& text, Color color, int scale = 1);

/// Each in its class's colour, with its name and, if it is below 1, its score.
void draw_objects(Image& image, const std::vector<Object>& objects,
                  const std::vector<std::string>& class_names);

/// Throws InputError unless the name ends in .png, .jpg or .jpeg.
void check_image_name(const std::filesystem::path& path);
void save_image(const std::filesystem::path& path, const Image& image);
/// Whether save_image wrote the file.
bool is_drawing(const std::filesystem::path& path);

}  // namespace dtengine
