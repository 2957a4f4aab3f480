#include "engine/eval/mistakes.h"

#include <absl/strings/escaping.h>

#include "tests/support/helpers.h"
#include "tests/support/image_files.h"
#include "tests/support/paths.h"

namespace dtengine::test {
namespace {

TEST(WorstDetections, EachTrueObjectIsFoundOnceAndCrowdsCountForNothing) {
  const Box left{0, 0, 10, 10};
  const Box right{20, 0, 30, 10};
  const std::vector<Object> truths = {{.box = left},
                                      {.box = right, .label = 1},
                                      {.box = {0, 20, 100, 100}, .role = Object::Role::kCrowd},
                                      {.box = {50, 0, 60, 10}, .role = Object::Role::kDifficult}};
  const std::vector<Object> found = {{.box = left, .score = 0.8},
                                     {.box = {1, 0, 11, 10}, .score = 0.9},
                                     {.box = right, .score = 0.7},
                                     {.box = right, .label = 1, .score = 0.4},
                                     {.box = {5, 30, 9, 40}, .score = 0.6}};
  Mistakes mistakes(from_yaml<Component<Task>>("detection").build({}));
  mistakes.add({.objects = {found, {{.box = left}}}},
               {.originals = {{.objects = truths}, {.objects = {{.box = left}}}}, .indices = {3, 4}});

  const Json worst =
      mistakes.gather(ProcessGroup(), *open_source("{dataset: scenes}"), {"a", "b"}).at("worst");
  ASSERT_EQ(worst.size(), 1);
  EXPECT_EQ(worst[0]["index"], 3);
  EXPECT_EQ(worst[0]["badness"], 3);
  std::vector<std::string> verdicts;
  for (const Json& box : worst[0]["boxes"]) verdicts.push_back(box["verdict"]);
  EXPECT_THAT(verdicts, testing::ElementsAre("found", "spurious", "spurious", "found", "missed"));
}

TEST(WorstDetections, AreDrawnInThePixelsThatWereAnnotated) {
  const Scratch scratch;
  scratch.write("a.png", png_file(plain_image({20, 30}, 9)));
  scratch.write("a.json", R"({"images": [{"id": 1, "file_name": "a.png", "height": 60, "width": 90}],
      "categories": [{"id": 1, "name": "x"}],
      "annotations": [{"image_id": 1, "category_id": 1, "bbox": [60, 30, 30, 30]}]})");
  const auto source =
      open_source(concat("{dataset: {name: coco, annotations: '", (scratch / "a.json").string(), "'}}"),
                  Split::kValidation);
  Mistakes mistakes(from_yaml<Component<Task>>("detection").build({}));
  mistakes.add({.objects = {{}}}, {.originals = {source->load(0, Rng(0)).original}, .indices = {0}});
  const Json worst = mistakes.gather(ProcessGroup(), *source, {"x"}).at("worst").at(0);
  EXPECT_EQ(worst["boxes"][0]["box"], Json({60, 30, 90, 60}));
  EXPECT_EQ(worst["size"], Json({60, 90}));
}

TEST(WorstSegmentations, TintTheWrongPixelsOfALargeImageInItsThumbnail) {
  const auto map_of = [](float left, float right) {
    std::vector<float> labels(size_t{400} * 800, right);
    for (size_t row = 0; row < 400; ++row) std::fill_n(&labels[row * 800], 200, left);
    return Fields{{kClassMap, Field({400, 800}, labels)}};
  };
  const auto source = open_source("{dataset: {name: scenes, size: [400, 800]}}");
  const auto thumbnail_with = [&](float wrong_class) {
    Mistakes mistakes(from_yaml<Component<Task>>("segmentation").build({}));
    mistakes.add({.decoded = {map_of(wrong_class, 0)}},
                 {.originals = {{.fields = map_of(0, 0)}}, .indices = {0}});
    const std::string url = mistakes.gather(ProcessGroup(), *source, {}).at("worst").at(0).at("picture");
    std::string file;
    EXPECT_TRUE(absl::Base64Unescape(url.substr(url.find(',') + 1), &file));
    return pixels_of(Picture(EncodedImage(file.begin(), file.end())).decode()).to(at::kFloat);
  };
  const at::Tensor changes = (thumbnail_with(1) - thumbnail_with(2)).abs();
  ASSERT_EQ(changes.sizes(), at::IntArrayRef({192, 384, 3}));
  EXPECT_GT(changes.slice(1, 0, 96).mean(at::IntArrayRef{0, 2}).min().item<double>(), 5);
  EXPECT_EQ(changes.slice(1, 112).max().item<double>(), 0);
}

}  // namespace
}  // namespace dtengine::test
