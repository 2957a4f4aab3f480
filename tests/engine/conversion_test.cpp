// Outlines as a class map, and a class map as objects.
#include "engine/data/conversion.h"

#include "dtengine/io/class_regions.h"
#include "engine/data/class_maps.h"
#include "tests/support/helpers.h"
#include "tests/support/image_files.h"
#include "tests/support/paths.h"

namespace dtengine::test {
namespace {

using testing::ElementsAre;

/// One row of digits, with a dot for a pixel without a label.
std::string digits_of(const Field& map) {
  std::string text;
  for (const float label : map.values()) text += label < 0 ? '.' : static_cast<char>('0' + label);
  return text;
}

TEST(ClassMaps, ALaterObjectCoversAnEarlierOneButNeverHidesIt) {
  const Size size{1, 12};
  const auto stretch = [&](int64_t label, double left, double right) {
    return Object{
        .box = {left, 0, right, 1}, .label = label, .mask = Mask::from_box(size, {left, 0, right, 1})};
  };
  const auto filled = [&](const std::vector<Object>& objects, int64_t background = 0) {
    return digits_of(filled_class_map({.annotations = {.objects = objects}}, size,
                                      std::vector<int64_t>{1, 2, 3}, background));
  };
  EXPECT_EQ(filled({stretch(0, 1, 5), stretch(1, 3, 11)}), "011222222220");
  EXPECT_EQ(filled({stretch(1, 3, 11), stretch(0, 1, 5)}, kNoLabel), ".1111222222.");
  EXPECT_EQ(filled({stretch(2, 5, 6), stretch(1, 4, 8), stretch(0, 1, 11)}), "011123221110");
  EXPECT_EQ(filled({stretch(0, 1, 5), {.box = {3, 0, 8, 1}, .label = 1}}), "01111...0000");
}

TEST(ClassMaps, EachConnectedRegionIsAnObject) {
  const Field map({4, 6}, {1, 1, 0, 0, 2, 2,   //
                           0, 0, 1, 0, 2, -1,  //
                           1, 1, 0, 0, 0, 0,   //
                           0, 0, 0, 0, 1, 2});
  std::vector<std::string> found;
  for (const Object& object : objects_in_class_map(map, std::vector<int64_t>{kNoLabel, 0, 1})) {
    found.push_back(concat(object.label, ": ", object.box.left, ' ', object.box.top, ' ', object.box.right,
                           ' ', object.box.bottom, " of ", object.mask.area()));
  }
  EXPECT_THAT(found, ElementsAre("0: 0 0 3 3 of 5", "1: 4 0 6 2 of 3", "0: 4 3 5 4 of 1", "1: 5 3 6 4 of 1"));
}

TEST(ClassMaps, ObjectsFillTheMapThatTheyCameFrom) {
  Rng rng(0);
  std::vector<float> values(size_t{13} * 17);
  for (float& value : values) value = static_cast<float>(rng.integer(-1, 2));
  const Field map({13, 17}, values);
  const std::vector<int64_t> labels = {0, 1, 2};
  const std::vector<Object> objects = objects_in_class_map(map, labels);
  EXPECT_EQ(digits_of(filled_class_map({.annotations = {.objects = objects}}, map.size(), labels, kNoLabel)),
            digits_of(map));
}

class Conversion : public testing::Test {
 protected:
  /// The image has one row of 20 pixels. Each shape is a label, and its first and last column.
  std::unique_ptr<SampleSource> outlines(const std::vector<std::tuple<std::string, int, int>>& shapes,
                                         Size image = {1, 20}) const {
    std::vector<std::string> entries;
    entries.reserve(shapes.size());
    for (const auto& [label, left, right] : shapes)
      entries.push_back(concat(R"({"label": ")", label, R"(", "points": [[)", left, ", 0], [", right,
                               ", 0], [", right, ", 1], [", left, ", 1]]}"));
    scratch.write("a.png", png_file(plain_image(image, 9)));
    scratch.write("a.json",
                  concat(R"({"imageHeight": 1, "imageWidth": 20, "shapes": [)", join(entries), "]}"));
    auto source = open_source(concat("{dataset: {name: labelme, root: '", scratch.path().string(), "'}}"));
    source->convert(AnnotationForm::kPixelClasses,
                    usual_background_class(*source, AnnotationForm::kPixelClasses));
    return source;
  }
  static std::string classes_and_map(const std::unique_ptr<SampleSource>& source) {
    return concat(join(source->info().class_names), ": ",
                  digits_of(source->load(0, Rng(0)).annotations.fields.at(kClassMap)));
  }

  Scratch scratch;
};

TEST_F(Conversion, UncoveredPixelsAreBackgroundUnlessTheOutlinesCoverNearlyAll) {
  EXPECT_EQ(classes_and_map(outlines({{"road", 2, 6}, {"lake", 10, 20}})),
            "background, lake, road: 00222200001111111111");
  EXPECT_EQ(classes_and_map(outlines({{"road", 0, 9}, {"lake", 10, 20}})),
            "lake, road: 111111111.0000000000");
  EXPECT_EQ(classes_and_map(outlines({{"leaf", 1, 20}})), "background, leaf: 01111111111111111111");
  EXPECT_EQ(classes_and_map(outlines({{"ant", 0, 4}, {"bg", 4, 6}})), "ant, bg: 00001111111111111111");
}

TEST_F(Conversion, LabelmeMarksHolesAndUnlabelledPixels) {
  EXPECT_EQ(classes_and_map(
                outlines({{"road", 0, 18}, {"_background_", 4, 10}, {"car", 6, 8}, {"__ignore__", 16, 20}})),
            "background, car, road: 2222001100222222....");
}

TEST_F(Conversion, OutlinesFollowAnImageThatWasResized) {
  EXPECT_EQ(classes_and_map(outlines({{"road", 0, 5}}, {2, 40})),
            concat("background, road: ", std::string(10, '1'), std::string(30, '0'), std::string(10, '1'),
                   std::string(30, '0')));
}

TEST_F(Conversion, AnOutlinedVoidOrClass0IsNoBackground) {
  EXPECT_EQ(classes_and_map(outlines({{"0", 0, 2}, {"void", 4, 6}})),
            "background, 0, void: 11002200000000000000");
}

TEST_F(Conversion, BlackIsTheBackgroundOfMasksWithoutNames) {
  Image mask({8, 8}, 1, {});
  mask.fill({2, 2, {4, 4}}, {255, 255, 255});
  scratch.write("images/a.png", png_file(plain_image({8, 8}, 9)));
  scratch.write("masks/a.png", png_file(mask));
  const std::string root = scratch.path();
  const auto source = open_source(
      concat("{dataset: {name: mask_folder, images: '", root, "/images', masks: '", root, "/masks'}}"));
  EXPECT_EQ(usual_background_class(*source, AnnotationForm::kObjects), "0");
}

}  // namespace
}  // namespace dtengine::test
