// Grids of tiles, the merging of their results, packed maps, and crops that hold objects.
#include <torch/torch.h>

#include "dtengine/tiles.h"
#include "plugins/tasks/pixel_logits.h"
#include "tests/support/helpers.h"

namespace dtengine::test {
namespace {

TEST(TileGrid, CoversEveryImageWithOverlappingTiles) {
  Rng rng(0);
  const auto any_size = [&](int most) {
    return Size{static_cast<int>(rng.integer(1, most)), static_cast<int>(rng.integer(1, most))};
  };
  for (int trial = 0; trial < 200; ++trial) {
    const TileGrid grid(any_size(90), any_size(40));
    Image times(grid.image(), 1, {});
    for (int64_t tile = 0; tile < grid.size(); ++tile) {
      const Rectangle area = grid.area(tile);
      const Rectangle own = grid.completed_by(tile);
      ASSERT_TRUE(area.lies_within(grid.image()));
      ASSERT_EQ(grid.nearest_to(Box::of(area)), tile);
      if (area.right() < grid.image().width) {
        ASSERT_GE(area.right() - own.right(), area.size.width / 4);
      }
      if (area.bottom() < grid.image().height) {
        ASSERT_GE(area.bottom() - own.bottom(), area.size.height / 4);
      }
      for (int y = own.top; y < own.bottom(); ++y) {
        for (int x = own.left; x < own.right(); ++x) ++*times.pixel(y, x);
      }
    }
    ASSERT_THAT(std::vector(times.bytes().begin(), times.bytes().end()), testing::Each(1));
  }
}

/// Merges what `detect` finds in each tile's area. Both are in the image's pixels.
std::vector<Object> merged_objects(const TileGrid& grid,
                                   const std::function<std::vector<Object>(Box)>& detect) {
  const std::unique_ptr<TileMerger> merger = object_merger(grid);
  for (int64_t tile = 0; tile < grid.size(); ++tile) {
    const Box area = Box::of(grid.area(tile));
    const Affine to_tile{.x0 = -area.left, .y0 = -area.top};
    Predictions predictions;
    for (Object& object : predictions.objects.emplace_back(detect(area))) {
      object.box = to_tile.apply(object.box);
      object.mask = object.mask.moved(to_tile, grid.area(tile).size);
    }
    merger->add(predictions, {.indices = {0}}, tile);
  }
  return merger->finish().objects.at(0);
}

TEST(ObjectMerger, GivesEachObjectOnceAndWholeAtAnySizeAndPlace) {
  Rng rng(1);
  for (int trial = 0; trial < 100; ++trial) {
    // Neighbours of one class touch, and their sides are up to twice that of a tile.
    std::vector<Box> truths;
    const double side = rng.uniform(8, 200);
    const double first_top = rng.uniform(0, 20);
    for (int row = 1; first_top + (row * side) < 420; ++row) {
      const double bottom = first_top + (row * side);
      const double first_left = rng.uniform(0, 20);
      for (int column = 1; first_left + (column * side) < 500; ++column) {
        const double right = first_left + (column * side);
        truths.push_back({right - side, bottom - side, right, bottom});
      }
    }
    const std::vector<Object> found = merged_objects(TileGrid({420, 500}, {100, 120}), [&](const Box& area) {
      std::vector<Object> seen;
      for (const Box& truth : truths) {
        const Box part = truth.within(area);
        if (std::min(part.width(), part.height()) < 3) continue;
        const auto off = [&](double edge) { return edge + rng.uniform(-0.3, 0.3); };
        seen.push_back({.box = {off(part.left), off(part.top), off(part.right), off(part.bottom)},
                        .score = rng.uniform(0.4, 1)});
      }
      return seen;
    });
    ASSERT_EQ(found.size(), truths.size()) << "side " << side;
    for (const Box& truth : truths) {
      ASSERT_TRUE(std::ranges::any_of(found,
                                      [&](const Object& object) {
                                        return std::abs(object.box.left - truth.left) +
                                                   std::abs(object.box.top - truth.top) +
                                                   std::abs(object.box.right - truth.right) +
                                                   std::abs(object.box.bottom - truth.bottom) <
                                               1.21;
                                      }))
          << "side " << side;
    }
  }
}

TEST(ObjectMerger, JoinsTheMasksOfASlantedObject) {
  const Size image{200, 200};
  const std::vector<std::vector<double>> outline = {{5, 5, 12, 5, 190, 150, 183, 150}};
  const Mask truth = Mask::from_polygons(image, outline);
  const std::vector<Object> found = merged_objects(TileGrid(image, {64, 64}), [&](const Box& area) {
    const Mask part = truth.without(truth.without(Mask::from_box(image, area)));
    return std::vector<Object>(part.area() > 0 ? 1 : 0, {.box = part.bounds(), .mask = part});
  });
  ASSERT_EQ(found.size(), 1);
  EXPECT_EQ(found[0].box, truth.bounds());
  EXPECT_EQ(found[0].mask, truth);
}

TEST(ObjectMerger, KeepsOverlappingObjectsApartAndDropsAFragmentOfAnotherClass) {
  // The tiles span 0 to 100 and 60 to 160.
  const Object first{.box = {65, 10, 95, 40}, .score = 0.9};
  const Object second{.box = {66, 13, 96, 43}, .score = 0.8};
  const Object cut{.box = {85, 50, 130, 90}, .score = 0.7};
  const Object seen_once{.box = {84, 92, 92, 98}, .score = 0.6};
  const Object fragment{.box = {85, 52, 100, 88}, .label = 1, .score = 0.95};
  const std::vector<Object> found = merged_objects(TileGrid({100, 160}, {100, 100}), [&](const Box& area) {
    return area.left == 0 ? std::vector{first, second, fragment, seen_once} : std::vector{second, first, cut};
  });
  EXPECT_THAT(found, testing::ElementsAre(
                         testing::Field(&Object::box, first.box), testing::Field(&Object::box, second.box),
                         testing::Field(&Object::box, cut.box), testing::Field(&Object::box, seen_once.box)));
}

TEST(ClassMapMerger, EqualsBlendingAllLogitsAtTheImagesSize) {
  torch::manual_seed(0);
  const Size tile{20, 24};
  // In the second image, three tiles overlap.
  for (const auto& [image, input] : {std::pair(Size{71, 90}, tile), {{37, 43}, tile}, {{71, 90}, {10, 8}}}) {
    const TileGrid grid(image, tile);
    const at::Tensor logits = at::randn({grid.size(), 5, input.height, input.width}, at::kDouble);
    const auto ramp = [](int length) {
      return (length / 2.0) - (at::arange(length, at::kDouble) + 0.5 - (length / 2.0)).abs();
    };
    const at::Tensor weighted = at::upsample_bilinear2d(logits, {tile.height, tile.width}, false) *
                                at::outer(ramp(tile.height), ramp(tile.width));
    const at::Tensor sum = at::zeros({5, image.height, image.width}, at::kDouble);
    tasks::ClassMapMerger merger(grid);
    for (int64_t i = 0; i < grid.size(); ++i) {
      const Rectangle area = grid.area(i);
      sum.narrow(1, area.top, tile.height).narrow(2, area.left, tile.width).add_(weighted[i]);
      const at::Tensor own = logits.narrow(0, i, 1);
      merger.add(
          {.logits = own},
          {.images = {.pixels = own, .sizes = {input}},
           .originals = {{.size = tile,
                          .to_batch = Affine::between(Box::of({.size = tile}), Box::of({.size = input}))}},
           .indices = {0}},
          i);
    }
    const Field map = merger.finish().decoded.at(0).at(kClassMap);
    EXPECT_TRUE(at::tensor(std::vector(map.values().begin(), map.values().end()))
                    .view(map.shape())
                    .equal(sum.argmax(0).to(at::kFloat)))
        << image.text();
  }
}

TEST(PackedField, BehavesAsAPlainOneInAQuarterOfTheMemory) {
  const Size size{2048, 2050};
  const FieldSpec spec{.geometry = FieldSpec::Geometry::kMap};
  for (const int distinct : {256, 257}) {
    const at::Tensor tensor =
        (at::arange(int64_t{size.height} * size.width).div(1001, "floor").remainder(distinct) - 1)
            .to(at::kFloat);
    const std::span values(tensor.const_data_ptr<float>(), tensor.numel());
    const Field plain({size.height, size.width}, {values.begin(), values.end()});
    FieldBuilder builder(plain.shape());
    builder.append(values.first(5000));
    builder.append(values.subspan(5000));
    const Field built = std::move(builder).finish();
    EXPECT_EQ(built.bytes_held(), values.size() * (distinct == 256 ? 1 : 4));
    EXPECT_EQ(built.histogram().at(-1), tensor.eq(-1).sum().item<int64_t>());
    const Field doubled = built.replaced([](float value) { return 2 * value; });
    EXPECT_TRUE(at::from_blob(const_cast<float*>(doubled.values().data()), tensor.sizes()).equal(2 * tensor));
    for (const Affine& motion : {Affine{.x0 = -2000, .y0 = 7}, Affine{0.02, 0.01, 3, -0.01, 0.02, 20}})
      EXPECT_TRUE(built.moved(spec, motion, {60, 70}) == plain.moved(spec, motion, {60, 70}));
  }
}

/// For each of 400 crops of `sample`, whose image has 1000 x 1200 pixels, the part that the crop takes.
std::vector<Window> object_crops(const std::string& options, const Sample& sample) {
  const Plugin<Transform> crop =
      from_yaml<Component<Transform>>("{name: object_crop, size: 50" + options + "}").build({});
  std::vector<Window> windows;
  for (Rng rng(0); windows.size() < 400;) {
    windows.push_back(
        dynamic_cast<const WindowTransform&>(*crop.object()).choose_window_for(sample, {1000, 1200}, rng));
    EXPECT_TRUE(windows.back().area.lies_within({1000, 1200}));
  }
  return windows;
}

int64_t count_holding(const std::vector<Window>& windows, const Box& box) {
  return std::ranges::count_if(windows,
                               [&](const Window& window) { return box.within(Box::of(window.area)) == box; });
}

TEST(ObjectCrop, HoldsAnObjectOfEachClassEquallyOften) {
  const Box rare{1170.5, 3, 1199, 20};
  const Box common{300, 400, 320, 430};
  Sample sample{.annotations = {.objects = std::vector<Object>(30, {.box = common})}};
  sample.annotations.objects.push_back({.box = rare, .label = 1});
  sample.annotations.objects.push_back({.box = {0, 0, 9, 9}, .label = 2, .role = Object::Role::kCrowd});
  const std::vector<Window> focused = object_crops(", focus: 1, min_visible: 0.6", sample);
  EXPECT_EQ(count_holding(focused, rare) + count_holding(focused, common), 400);
  EXPECT_NEAR(count_holding(focused, rare), 200, 40);
  EXPECT_EQ(focused[0].min_visible, 0.6);
  EXPECT_NEAR(count_holding(object_crops("", sample), common), 150, 40);
  EXPECT_LT(count_holding(object_crops(", focus: 0", sample), common), 3);

  std::set<int> sides;
  for (const Window& window : object_crops(", zoom: [0.5, 2]", sample)) sides.insert(window.area.size.width);
  EXPECT_NEAR(*sides.begin(), 25, 1);
  EXPECT_NEAR(*sides.rbegin(), 100, 2);
}

TEST(ObjectCrop, FindsARareClassOfAMapAndAvoidsIgnoredPixels) {
  const at::Tensor classes = at::full({1000, 1200}, -1.0F);
  classes.slice(1, 600).fill_(0);
  classes.slice(0, 100, 140).slice(1, 100, 140).fill_(1);
  const std::vector<FieldSpec> declared = {
      {.name = kClassMap, .type = FieldSpec::Type::kClassIndex, .geometry = FieldSpec::Geometry::kMap}};
  const std::span values(classes.const_data_ptr<float>(), classes.numel());
  const Sample sample{
      .annotations = {.fields = {{kClassMap, Field({1000, 1200}, {values.begin(), values.end()})}}},
      .declared = declared};
  int64_t with_rare = 0;
  for (const Window& window : object_crops(", focus: 1", sample)) {
    const auto highest =
        classes.narrow(0, window.area.top, 50).narrow(1, window.area.left, 50).max().item<int64_t>();
    ASSERT_GE(highest, 0);
    with_rare += highest;
  }
  EXPECT_NEAR(with_rare, 200, 40);
}

}  // namespace
}  // namespace dtengine::test
