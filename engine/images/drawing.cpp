#include "engine/images/drawing.h"

#include <spdlog/fmt/fmt.h>

#include <algorithm>
#include <cctype>
#include <cmath>

#include "dtengine/error.h"
#include "engine/images/formats.h"
#include "engine/util/files.h"
#include "engine/util/unicode.h"

namespace dtengine {
namespace {

constexpr int kGlyphRows = 7;
constexpr int kGlyphAdvance = 6;
constexpr size_t kGlyphsInStrip = 16;
constexpr std::string_view kLetters = "ABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789 .,:-_+/()%?";
// clang-format off
constexpr std::array<std::string_view, 21> kGlyphs = {
    " ###  ####   ###  ####  ##### #####  ###  #   #  ###    ### #   # #     #   # #   #  ###  ####  ",
    "#   # #   # #   # #   # #     #     #   # #   #   #      #  #  #  #     ## ## ##  # #   # #   # ",
    "#   # #   # #     #   # #     #     #     #   #   #      #  # #   #     # # # ##  # #   # #   # ",
    "##### ####  #     #   # ####  ####  #  ## #####   #      #  ##    #     # # # # # # #   # ####  ",
    "#   # #   # #     #   # #     #     #   # #   #   #      #  # #   #     #   # #  ## #   # #     ",
    "#   # #   # #   # #   # #     #     #   # #   #   #   #  #  #  #  #     #   # #  ## #   # #     ",
    "#   # ####   ###  ####  ##### #      ###  #   #  ###   ##   #   # ##### #   # #   #  ###  #     ",

    " ###  ####   #### ##### #   # #   # #   # #   # #   # #####  ###    #    ###  ####     #  ##### ",
    "#   # #   # #       #   #   # #   # #   # #   # #   #     # #   #  ##   #   #     #   ##  #     ",
    "#   # #   # #       #   #   # #   # #   #  # #   # #     #  #  ##   #       #     #  # #  ####  ",
    "#   # ####   ###    #   #   # #   # # # #   #     #     #   # # #   #     ##   ###  #  #      # ",
    "# # # # #       #   #   #   #  # #  # # #  # #    #    #    ##  #   #    #        # #####     # ",
    "#  #  #  #      #   #   #   #  # #  ## ## #   #   #   #     #   #   #   #         #    #  #   # ",
    " ## # #   # ####    #    ###    #   #   # #   #   #   #####  ###   ###  ##### ####     #   ###  ",

    " ###  #####  ###   ###                                                #    #   #    ##  #  ###  ",
    "#         # #   # #   #                     #                 #       #   #     #   ##  # #   # ",
    "#        #  #   # #   #                     #                 #      #    #     #      #      # ",
    "####     #   ###   ####                          ###        #####   #     #     #     #     ##  ",
    "#   #   #   #   #     #               #     #                 #    #      #     #    #      #   ",
    "#   #   #   #   #     #         #     #     #                 #   #       #     #   #  ##       ",
    " ###    #    ###   ###          #    #                #####       #        #   #    #  ##   #   "};
// clang-format on

/// Dark enough for white text.
Color color_of(int64_t label) {
  static constexpr std::array<Color, 8> kColors = {{{200, 30, 30},
                                                    {20, 110, 200},
                                                    {20, 140, 50},
                                                    {200, 100, 0},
                                                    {140, 50, 180},
                                                    {0, 135, 140},
                                                    {200, 40, 140},
                                                    {115, 115, 0}}};
  return kColors.at(static_cast<uint64_t>(label) % kColors.size());
}

void draw_glyph(Image& image, int top, int left, size_t glyph, int scale) {
  for (int row = 0; row < kGlyphRows; ++row) {
    const std::string_view dots = kGlyphs.at((glyph / kGlyphsInStrip * kGlyphRows) + row)
                                      .substr(glyph % kGlyphsInStrip * kGlyphAdvance, kGlyphAdvance);
    for (int column = 0; column < std::ssize(dots); ++column) {
      if (dots[column] != '#') continue;
      image.fill({.top = top + (row * scale), .left = left + (column * scale), .size = {scale, scale}},
                 {255, 255, 255});
    }
  }
}

void tint(Image& image, const Mask& mask, Color color) {
  if (mask.size() != image.size()) return;
  for (const Mask::Span& span : mask.spans()) {
    for (int y = span.top; y < span.bottom; ++y) {
      uint8_t* pixel = image.pixel(y, span.x);
      for (int c = 0; c < 3; ++c) pixel[c] = (pixel[c] + color.at(c)) / 2;
    }
  }
}

}  // namespace

Size fitted_size(Size size, int side) {
  const auto scaled = [&](int length) {
    return std::max<int>(int64_t{length} * side / std::max(size.height, size.width), 1);
  };
  return {.height = scaled(size.height), .width = scaled(size.width)};
}

void draw_label(Image& image, int top, int left, const std::string& text, Color color, int scale) {
  std::vector<size_t> glyphs;
  for (const unsigned char letter : unmarked(text)) {
    const bool continues_character = (letter & 0xC0) == 0x80;
    if (!continues_character)
      glyphs.push_back(std::min(kLetters.find(static_cast<char>(std::toupper(letter))), kLetters.size() - 1));
  }
  const int width = ((static_cast<int>(glyphs.size()) * kGlyphAdvance) + 1) * scale;
  left = std::max(std::min(left, image.size().width - width), 0);
  image.fill({.top = top, .left = left, .size = {kLabelHeight * scale, width}}, color);
  for (int i = 0; i < std::ssize(glyphs); ++i)
    draw_glyph(image, top + scale, left + (((i * kGlyphAdvance) + 1) * scale), glyphs[i], scale);
}

void draw_objects(Image& image, const std::vector<Object>& objects,
                  const std::vector<std::string>& class_names) {
  const int scale = 1 + (std::min(image.size().height, image.size().width) / 600);
  for (const Object& object : objects) tint(image, object.mask, color_of(object.label));
  for (const Object& object : objects) {
    const Box box = object.box.within(Box::of({.size = image.size()}));
    if (box.is_empty()) continue;
    const auto whole = [](double position) { return static_cast<int>(std::lround(position)); };
    const int top = whole(box.top);
    const int left = whole(box.left);
    const Size size{.height = whole(box.bottom) - top, .width = whole(box.right) - left};
    const Color color = color_of(object.label);
    for (const int y : {top, top + size.height - scale}) image.fill({y, left, {scale, size.width}}, color);
    for (const int x : {left, left + size.width - scale}) image.fill({top, x, {size.height, scale}}, color);

    std::string text = class_names.at(object.label);
    constexpr std::array kRoles = {"", " (crowd)", " (hard)", " (ignored)"};
    text += kRoles.at(static_cast<size_t>(object.role));
    if (object.score < 1) text += fmt::format(" {:.2f}", object.score);
    draw_label(image, std::max(top - (kLabelHeight * scale), 0), left, text, color, scale);
  }
}

void check_image_name(const fs::path& path) {
  const std::string extension = lower_case(path.extension().string());
  if (extension != ".png" && extension != ".jpg" && extension != ".jpeg")
    throw InputError("cannot tell the format for " + display_path(path) + "; end the name with .png or .jpg");
}

void save_image(const fs::path& path, const Image& image) {
  check_image_name(path);
  make_folder(fs::absolute(path).parent_path());
  write_atomically(
      path, lower_case(path.extension().string()) == ".png" ? encode_png(image) : encode_jpeg(image, 92));
}

bool is_drawing(const fs::path& path) try {
  constexpr size_t kBytesToLookAt = 96;
  return as_text(read_start(path, kBytesToLookAt)).find(kDrawingMark) != std::string_view::npos;
} catch (const InputError&) {
  return false;
}

}  // namespace dtengine
