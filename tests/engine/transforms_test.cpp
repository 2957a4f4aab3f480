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
  for_each_instruction_set([] {
    Rng rng(0);
    for (int trial = 0; trial < 60; ++trial) {
      const auto side = [&] { return rng.integer(1, trial % 3 == 0 ? 6 : 90); };
      const bool is_cubic = trial % 2 == 0;
      // Within these levels, a cubic's overshoot is not clipped between the passes.
      const at::Tensor pixels = at::randint(is_cubic ? 64 : 0, is_cubic ? 192 : 256,
                                            {side(), side(), trial % 5 == 0 ? 1 : 3}, at::kByte);
      const std::array size = {side() + 1, side() + 1};
      const at::Tensor wide = pixels.permute({2, 0, 1}).unsqueeze(0).to(at::kDouble);
      const at::Tensor exact = is_cubic ? at::_upsample_bicubic2d_aa(wide, size, false)
                                        : at::_upsample_bilinear2d_aa(wide, size, false);
      const Sample resized = transformed(concat("{name: resize, size: [", size[0], ", ", size[1],
                                                "], interpolation: ", is_cubic ? "bicubic}" : "bilinear}"),
                                         pixels);
      ASSERT_LE((pixels_of(resized.image) - exact[0].permute({1, 2, 0})).abs().max().item<double>(),
                is_cubic ? 1.15 : 1.01)
          << trial;
    }
  });
}

TEST(Transforms, ANumberIsTheShorterSideUnlessTheLongerWouldPassItsLimit) {
  const at::Tensor pixels = at::zeros({37, 53, 1});
  EXPECT_EQ(transformed("{name: resize, size: 16}", pixels).image.size(), (Size{16, 22}));
  EXPECT_EQ(transformed("{name: shortest_edge_resize, sizes: [70], max_size: 80}", pixels).image.size(),
            (Size{56, 80}));
  EXPECT_EQ(transformed("square_pad", pixels).image.size(), (Size{53, 53}));
}

TEST(Transforms, CenterCropCutsAndPadsAsTorchvisionDoes) {
  const at::Tensor pixels = at::arange(1, 22).view({3, 7, 1}).to(at::kByte);
  const at::Tensor expected = at::constant_pad_nd(pixels.slice(1, 2, 4), {0, 0, 0, 0, 1, 2});
  EXPECT_TRUE(at::equal(pixels_of(transformed("{name: center_crop, size: [6, 2]}", pixels).image), expected));
}

TEST(Transforms, CenterCropCanRoundDownAndFillItsBorder) {
  const at::Tensor pixels = at::arange(1, 6).view({1, 5, 1}).to(at::kByte);
  const auto levels = [&](const std::string& options) {
    return numbers_in(
        pixels_of(transformed("{name: center_crop, " + options + "}", pixels).image).flatten().to(at::kLong));
  };
  EXPECT_THAT(levels("size: [1, 2]"), testing::ElementsAre(3, 4));
  EXPECT_THAT(levels("size: [1, 2], rounding: down"), testing::ElementsAre(2, 3));
  EXPECT_THAT(levels("size: [1, 8], rounding: down, fill: 9"), testing::ElementsAre(9, 1, 2, 3, 4, 5, 9, 9));
}

TEST(Transforms, ResizeCanKeepTheRatioWithinOrAroundASize) {
  const at::Tensor pixels = at::zeros({37, 53, 1});
  EXPECT_EQ(transformed("{name: resize, size: [24, 24], keep_ratio: fit}", pixels).image.size(),
            (Size{17, 24}));
  EXPECT_EQ(transformed("{name: resize, size: [16, 20], keep_ratio: cover}", pixels).image.size(),
            (Size{16, 23}));
  EXPECT_THAT(refusal([] { transform("{name: resize, size: 16, keep_ratio: fit}"); }),
              testing::HasSubstr("[height, width]"));
}

TEST(Transforms, PillowsOtherFiltersGiveItsLevels) {
  const at::Tensor row = at::tensor({60, 200, 90, 120, 180, 70, 150, 100}).view({1, 8, 1}).to(at::kByte);
  const std::vector<std::pair<std::string, std::vector<int64_t>>> pillows = {
      {"nearest", {200, 120, 70, 100}},
      {"nearest", {60, 90, 180, 70, 100}},
      {"nearest", {60, 200, 200, 90, 120, 180, 180, 70, 150, 150, 100}},
      {"box", {130, 105, 125, 125}},
      {"box", {130, 90, 150, 70, 125}},
      {"box", {60, 200, 200, 90, 120, 180, 180, 70, 150, 150, 100}},
      {"hamming", {128, 111, 126, 123}},
      {"hamming", {108, 113, 149, 94, 117}},
      {"hamming", {60, 158, 184, 90, 118, 150, 173, 70, 138, 135, 100}},
      {"lanczos", {122, 131, 128, 113}},
      {"lanczos", {121, 127, 139, 115, 119}},
      {"lanczos", {47, 150, 187, 86, 98, 170, 160, 71, 124, 139, 94}}};
  for_each_instruction_set([&] {
    for (const auto& [filter, expected] : pillows) {
      const at::Tensor wanted = at::tensor(expected).view({1, -1, 1}).expand({-1, -1, 3});
      const at::Tensor pixels = row.repeat({1, 1, 3});
      const auto resized = [&](const at::Tensor& image, int64_t height, int64_t width) {
        const std::string yaml =
            concat("{name: resize, size: [", height, ", ", width, "], interpolation: ", filter, '}');
        return pixels_of(transformed(yaml, image).image).to(at::kLong);
      };
      const int limit = filter == "nearest" ? 0 : 1;
      EXPECT_LE((resized(pixels, 1, wanted.size(1)) - wanted).abs().max().item<int>(), limit) << filter;
      EXPECT_LE((resized(pixels.transpose(0, 1).contiguous(), wanted.size(1), 1) - wanted.transpose(0, 1))
                    .abs()
                    .max()
                    .item<int>(),
                limit)
          << filter;
    }
  });
}

TEST(Transforms, FlipMirrorsPixelsAndObjects) {
  const at::Tensor pixels = at::arange(30).view({2, 5, 3}).to(at::kByte);
  const Sample flipped =
      transformed("{name: horizontal_flip, probability: 1}", pixels, {{.box = {1, 0, 2, 2}}});
  EXPECT_TRUE(at::equal(pixels_of(flipped.image), pixels.flip(1)));
  EXPECT_THAT(flipped.annotations.objects.at(0).box, testing::FieldsAre(3, 0, 4, 2));
  EXPECT_TRUE(
      at::equal(pixels_of(transformed("{name: horizontal_flip, probability: 0}", pixels).image), pixels));
}

TEST(Transforms, ObjectsFollowAWindow) {
  const at::Tensor pixels = at::zeros({8, 8, 1});
  const std::vector<Object> objects = {{.box = {0, 3, 4, 5}, .label = 7}, {.box = {0, 0, 1, 1}}};
  EXPECT_THAT(transformed("{name: center_crop, size: 4}", pixels, objects).annotations.objects,
              testing::ElementsAre(testing::AllOf(testing::Field(&Object::box, Box{0, 1, 2, 3}),
                                                  testing::Field(&Object::label, 7))));
  EXPECT_THAT(transformed("{name: resize, size: [16, 4]}", pixels, objects).annotations.objects.at(0).box,
              testing::FieldsAre(0, 6, 2, 10));
}

TEST(Transforms, MasksAndBoxesStayOnTheirPixels) {
  const at::Tensor pixels = at::zeros({60, 80, 1}, at::kByte);
  pixels.slice(0, 15, 40).slice(1, 20, 65).fill_(255);
  pixels.slice(0, 15, 25).slice(1, 20, 40).fill_(0);
  const Mask mask = Mask::from_image(image_of(pixels));
  for (const char* yaml :
       {"horizontal_flip", "vertical_flip", "ssd_crop", "square_pad", "{name: pad, padding: [1, 2, 3, 4]}",
        "{name: random_resized_crop, size: 90, scale: [0.5, 1]}",
        "{name: shortest_edge_resize, sizes: [47, 100]}", "{name: random_rotation, degrees: 40}",
        "{name: adjust, operation: shear_x, amount: 0.2}"}) {
    for (int seed = 0; seed < 12; ++seed) {
      Sample sample{.image = image_of(pixels),
                    .annotations = {.objects = {{.box = mask.bounds(), .mask = mask}}}};
      Rng rng(seed);
      transform(yaml)->apply(sample, rng);
      const Object& object = sample.annotations.objects.at(0);
      const Mask bright = Mask::from_image(image_of(pixels_of(sample.image).gt(127)));
      EXPECT_GT(object.mask.overlap(bright), 0.96 * std::max(bright.area(), object.mask.area()))
          << yaml << seed;
      EXPECT_GT(object.box.within(bright.bounds()).area(), 0.92 * bright.bounds().area()) << yaml << seed;
      EXPECT_NEAR(
          sample.from_original.apply(mask.bounds()).within(Box::of({.size = sample.image.size()})).area(),
          object.box.area(), 1e-6);
    }
  }
}

TEST(Transforms, ColourChangesHaveTheirKnownValues) {
  const at::Tensor pixels = at::tensor({200, 100, 0, 40, 80, 120}).view({1, 2, 3});
  const std::map<std::string, std::vector<int>> expected = {
      {"brightness, amount: 1.5", {255, 150, 0, 60, 120, 180}},
      {"saturation, amount: 0", {118, 118, 118, 73, 73, 73}},
      {"contrast, amount: 0", {96, 96, 96, 96, 96, 96}},
      {"hue, amount: 0.33333", {0, 200, 100, 120, 40, 80}},
      {"posterize, amount: 2", {192, 64, 0, 0, 64, 64}},
      {"solarize, amount: 100", {55, 155, 0, 40, 80, 135}},
      {"invert", {55, 155, 255, 215, 175, 135}},
      {"autocontrast", {255, 255, 0, 0, 0, 255}}};
  for (const auto& [operation, levels] : expected)
    EXPECT_THAT(transformed("{name: adjust, operation: " + operation + "}", pixels).image.bytes(),
                testing::ElementsAreArray(levels))
        << operation;
}

TEST(Transforms, RandomOnesFollowTheirStreamAlone) {
  torch::manual_seed(0);
  for (const char* yaml :
       {"auto_augment", "{name: auto_augment, policy: svhn}", "rand_augment",
        "{name: trivial_augment, interpolation: bilinear}", "{name: random_erasing, noise: true}",
        "{name: color_jitter, brightness: 0.4, hue: 0.1}"}) {
    const auto chosen = transform(yaml);
    for (const int64_t channels : {1, 3}) {
      const at::Tensor pixels = at::randint(30, 220, {20, 24, channels}, at::kByte);
      const auto result = [&](int seed) {
        Sample sample{.image = image_of(pixels)};
        Rng rng(seed);
        chosen->apply(sample, rng);
        return std::string(as_text(sample.image.bytes()));
      };
      std::set<std::string> results;
      for (int seed = 0; seed < 60; ++seed)
        EXPECT_EQ(*results.insert(result(seed)).first, result(seed)) << yaml;
      EXPECT_GT(results.size(), 15) << yaml;
    }
  }
}

TEST(Transforms, MixingGivesTheShareThatItMixedIn) {
  for (const char* yaml : {"{name: mixup, alpha: 0.4}", "cutmix"}) {
    const auto mixer = std::dynamic_pointer_cast<MixingTransform>(transform(yaml));
    for (int seed = 0; seed < 30; ++seed) {
      Image image({20, 30}, 3, {});
      const double share = mixer->mix(image, Image({20, 30}, 3, {255, 255, 255}), Rng(seed));
      EXPECT_NEAR(pixels_of(image).mean(at::kDouble).item<double>(), 255 * share, 0.51) << yaml;
    }
  }
  EXPECT_THAT(refusal([] { open_source("{dataset: synthetic, transforms: [mixup, horizontal_flip]}"); }),
              testing::HasSubstr("must come after"));
  EXPECT_THAT(refusal([] { open_source("{dataset: synthetic, transforms: [cutmix]}", Split::kValidation); }),
              testing::HasSubstr("only for training"));
}

TEST(Random, BetaHasItsMeanAndVariance) {
  for (const auto& [a, b] : {std::pair(0.2, 0.2), {1.0, 1.0}, {2.0, 5.0}}) {
    Rng rng(0);
    std::vector<double> draws(20'000);
    for (double& draw : draws) draw = rng.beta(a, b);
    EXPECT_NEAR(at::tensor(draws).mean().item<double>(), a / (a + b), 0.01);
    EXPECT_NEAR(at::tensor(draws).var().item<double>(), a * b / ((a + b) * (a + b) * (a + b + 1)), 0.003);
  }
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
    const Window window = window_of(crop, input, rng);
    const Rectangle& area = window.area;
    ASSERT_EQ(window.output, (Size{7, 7}));
    ASSERT_TRUE(area.top >= 0 && area.size.height >= 1 && area.top + area.size.height <= input.height);
    ASSERT_TRUE(area.left >= 0 && area.size.width >= 1 && area.left + area.size.width <= input.width);
    if (!is_ordinary) continue;
    ASSERT_NEAR(area.size.height * area.size.width / 120'000.0, 0.4, 0.205);
    ASSERT_LT(std::abs(std::log(1.0 * area.size.width / area.size.height)), std::log(4.0 / 3) + 0.01);
  }
}

}  // namespace
}  // namespace dtengine::test
