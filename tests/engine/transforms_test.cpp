#include <torch/torch.h>

#include "tests/support/helpers.h"

namespace dtengine::test {
namespace {

std::shared_ptr<Transform> transform(const std::string& yaml) {
  return from_yaml<Component<Transform>>(yaml).build({}).object();
}

Sample transformed(const std::string& yaml, const at::Tensor& pixels,
                   const std::vector<Object>& objects = {}) {
  Sample sample{.image = image_of(pixels), .annotations = {.objects = objects}};
  Rng rng(0);
  transform(yaml)->apply(sample, rng);
  return sample;
}

Window window_of(const std::shared_ptr<Transform>& chooser, Size input, Rng& rng) {
  return dynamic_cast<const WindowTransform&>(*chooser).choose_window(input, rng);
}

TEST(Transforms, ResizeAgreesWithFloat64Antialiasing) {
  torch::manual_seed(0);
  for (const int64_t channels : {1, 3}) {
    for (const auto& [size, height, width] :
         {std::tuple("16", 16, 22), {"[50, 9]", 50, 9}, {"70", 70, 100}}) {
      const at::Tensor pixels = at::randint(256, {37, 53, channels}, at::kByte);
      const at::Tensor exact = at::_upsample_bilinear2d_aa(
          pixels.permute({2, 0, 1}).unsqueeze(0).to(at::kDouble), {height, width}, false);
      const at::Tensor resized =
          pixels_of(transformed(concat("{name: resize, size: ", size, "}"), pixels).image);
      EXPECT_LE((resized - exact[0].permute({1, 2, 0})).abs().max().item<double>(), 1.01) << size;
    }
  }
}

TEST(Transforms, CenterCropCutsAndPadsAsTorchvisionDoes) {
  const at::Tensor pixels = at::arange(1, 22).view({3, 7, 1}).to(at::kByte);
  const at::Tensor expected = at::constant_pad_nd(pixels.slice(1, 2, 4), {0, 0, 0, 0, 1, 2});
  EXPECT_TRUE(at::equal(pixels_of(transformed("{name: center_crop, size: [6, 2]}", pixels).image), expected));
}

TEST(Transforms, FlipMirrorsPixelsAndObjects) {
  const at::Tensor pixels = at::arange(30).view({2, 5, 3}).to(at::kByte);
  const Sample flipped = transformed("{name: horizontal_flip, probability: 1}", pixels,
                                     {{.left = 1, .top = 0, .right = 2, .bottom = 2}});
  EXPECT_TRUE(at::equal(pixels_of(flipped.image), pixels.flip(1)));
  EXPECT_THAT(flipped.annotations.objects, testing::ElementsAre(testing::FieldsAre(3, 0, 4, 2, 0)));
  EXPECT_TRUE(
      at::equal(pixels_of(transformed("{name: horizontal_flip, probability: 0}", pixels).image), pixels));
}

TEST(Transforms, ObjectsFollowAWindow) {
  const at::Tensor pixels = at::zeros({8, 8, 1});
  const std::vector<Object> objects = {{.left = 0, .top = 3, .right = 4, .bottom = 5, .label = 7},
                                       {.left = 0, .top = 0, .right = 1, .bottom = 1}};
  EXPECT_THAT(transformed("{name: center_crop, size: 4}", pixels, objects).annotations.objects,
              testing::ElementsAre(testing::FieldsAre(0, 1, 2, 3, 7)));
  EXPECT_THAT(transformed("{name: resize, size: [16, 4]}", pixels, objects).annotations.objects.at(0),
              testing::FieldsAre(0, 6, 2, 10, 7));
}

TEST(Transforms, RandomCropReachesEveryPlaceInThePaddedImage) {
  const auto crop = transform("{name: random_crop, size: 4, padding: 2}");
  Rng rng(0);
  std::set<std::pair<int, int>> corners;
  for (int trial = 0; trial < 1000; ++trial) {
    const Rectangle area = window_of(crop, {.height = 4, .width = 5}, rng).area;
    corners.emplace(area.top, area.left);
  }
  EXPECT_EQ(corners.size(), 5 * 6);
  EXPECT_EQ(*corners.begin(), std::pair(-2, -2));
  EXPECT_EQ(*corners.rbegin(), std::pair(2, 3));
  EXPECT_THAT(refusal([] { transformed("{name: random_crop, size: 9}", at::zeros({8, 8, 1})); }),
              testing::HasSubstr("resize first"));
}

TEST(Transforms, RandomResizedCropStaysInsideAndWithinItsRanges) {
  const auto crop = transform("{name: random_resized_crop, size: 7, scale: [0.2, 0.6]}");
  Rng rng(0);
  for (int trial = 0; trial < 3000; ++trial) {
    const bool is_ordinary = trial % 2 == 0;
    const Size input = is_ordinary
                           ? Size{300, 400}
                           : Size{static_cast<int>(rng.integer(1, 9)), static_cast<int>(rng.integer(1, 900))};
    const auto [area, output] = window_of(crop, input, rng);
    ASSERT_EQ(output, (Size{7, 7}));
    ASSERT_TRUE(area.top >= 0 && area.size.height >= 1 && area.top + area.size.height <= input.height);
    ASSERT_TRUE(area.left >= 0 && area.size.width >= 1 && area.left + area.size.width <= input.width);
    if (!is_ordinary) continue;
    ASSERT_NEAR(area.size.height * area.size.width / 120'000.0, 0.4, 0.205);
    ASSERT_LT(std::abs(std::log(1.0 * area.size.width / area.size.height)), std::log(4.0 / 3) + 0.01);
  }
}

}  // namespace
}  // namespace dtengine::test
