#include "engine/images/formats.h"
#include "tests/support/helpers.h"
#include "tests/support/image_files.h"
#include "tests/support/paths.h"

namespace dtengine::test {
namespace {

using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;

class MaskFolders : public testing::Test {
 protected:
  MaskFolders() { scratch.write("images/a.jpg", photo); }

  /// One row.
  static Image row_of(const std::vector<uint8_t>& levels, int channels = 1) {
    Image image({1, static_cast<int>(levels.size()) / channels}, channels);
    std::ranges::copy(levels, image.bytes().begin());
    return image;
  }

  std::unique_ptr<SampleSource> open(const std::string& options, const std::string& masks = "masks") const {
    return open_source(concat("{dataset: {name: mask_folder, images: '", (scratch / "images").string(),
                              "', masks: '", (scratch / masks).string(), "', ", options, "}}"));
  }

  static std::vector<float> labels(const SampleSource& source, int64_t index = 0) {
    const Field map = source.load(index, Rng(0)).annotations.fields.at(kClassMap);
    return {map.values().begin(), map.values().end()};
  }

  Scratch scratch;
  std::string photo = jpeg_file(plain_image({1, 3}, 9));
};

TEST_F(MaskFolders, GreyPaletteColourAndDeepMasksGiveTheSameClasses) {
  const std::vector<Color> palette = {{0, 0, 0}, {128, 0, 0}, {224, 224, 192}};
  const std::vector<std::pair<std::string, std::string>> cases = {
      {png_file(row_of({0, 1, 255})), "classes: [soil, crop]"},
      {png_file(row_of({0, 0, 0, 1, 1, 1, 255, 255, 255}, 3)), "classes: [soil, crop]"},
      {png_file(row_of({0, 255, 7})), "classes: {soil: 0, crop: 255}, ignore: 7"},
      {palette_png_file(row_of({0, 1, 2}), palette), "classes: [soil, crop], ignore: 2"},
      {palette_png_file(row_of({0, 1, 2}), palette),
       "classes: {soil: 0, crop: '#800000'}, ignore: [[224, 224, 192]]"},
      {png_file(row_of({0, 0, 0, 255, 0, 9, 0, 255, 255, 255, 255, 0}, 4)),
       "classes: {soil: [0, 0, 0], crop: [0, 9, 0]}"},
      {encode_deep_png({1, 3}, std::array<uint16_t, 3>{100, 7100, 255}), "classes: {soil: 100, crop: 7100}"}};
  for (const auto& [file, options] : cases) {
    scratch.write("masks/a.png", file);
    EXPECT_THAT(labels(*open(options)), ElementsAre(0, 1, -1)) << options;
  }
}

TEST_F(MaskFolders, ClassesFollowTheirNames) {
  scratch.write("masks/a.png", png_file(row_of({0, 1, 255})));
  const auto source = open("classes: [soil, crop]");
  source->use_classes({"crop", "weed", "soil"});
  EXPECT_THAT(labels(*source), ElementsAre(2, 0, -1));
}

TEST_F(MaskFolders, MasksArePairedByPathWithTheirSuffixAlsoAmongTheImages) {
  scratch.write("images/sub/a.jpg", photo);
  for (const std::string folder : {"masks", "images"}) {
    scratch.write(folder + "/a_mask.png", png_file(row_of({0, 0, 1})));
    scratch.write(folder + "/sub/A_mask.PNG", png_file(row_of({1, 0, 0})));
    const auto source = open("classes: [soil, crop]", folder);
    ASSERT_EQ(source->info().size, 2);
    EXPECT_THAT(labels(*source, 0), ElementsAre(0, 0, 1));
    EXPECT_THAT(labels(*source, 1), ElementsAre(1, 0, 0));
  }
}

TEST_F(MaskFolders, AnImageWithoutAMaskNeedsAChoice) {
  scratch.write("masks/a.png", png_file(row_of({0, 1, 1})));
  scratch.write("images/b.jpg", photo);
  EXPECT_THAT(refusal([&] { open("classes: [soil, crop]"); }),
              AllOf(HasSubstr("b.jpg"), HasSubstr("'unannotated'")));
  EXPECT_EQ(open("classes: [soil, crop], unannotated: skip")->info().size, 1);
  EXPECT_THAT(labels(*open("classes: [soil, crop], unannotated: background"), 1), ElementsAre(0, 0, 0));
}

TEST_F(MaskFolders, AMaskThatDoesNotFitIsNamed) {
  const std::map<std::string, std::string> cases = {
      {png_file(row_of({0, 255, 255})), "no mask has a pixel of crop; the masks have the values 0, 255"},
      {png_file(row_of({0, 1, 2})), "a.png: row 0, column 2 has the value 2"},
      {png_file(row_of({0, 1, 1, 1, 1, 1, 1, 1, 1})), "a.jpg"},
      {jpeg_file(row_of({0, 1, 1})), "a.png: it is a JPEG file"}};
  for (const auto& [file, message] : cases) {
    scratch.write("masks/a.png", file);
    EXPECT_THAT(refusal([&] { labels(*open("classes: [soil, crop]")); }), HasSubstr(message));
  }
}

}  // namespace
}  // namespace dtengine::test
