#include <torch/torch.h>

#include "engine/data/normalizer.h"
#include "engine/data/order.h"
#include "tests/support/helpers.h"
#include "tests/support/image_files.h"
#include "tests/support/paths.h"

namespace dtengine::test {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

class Loading : public testing::Test {
 protected:
  /// The pixels of `count` batches from `first` on.
  at::Tensor pixels(int64_t first, int count, int pieces, const LoaderSettings& settings) const {
    Loader loader(source, order.requests(first, {.pieces = pieces}), settings);
    std::vector<at::Tensor> all(static_cast<size_t>(count) * pieces);
    for (at::Tensor& piece : all) piece = loader.next().value_or(Batch()).images.pixels;
    return at::cat(all);
  }

  SampleSource source{
      from_yaml<SplitOptions>("{dataset: {name: synthetic, size: 12, length: 50}, transforms: [{name: "
                              "random_resized_crop, size: 8}, horizontal_flip]}")};
  TrainingOrder order{from_yaml<Component<Sampler>>("random"), source, 11, Rng(3)};
};

TEST_F(Loading, WorkersPiecesAndSeekingChangeNoPixel) {
  const at::Tensor reference = pixels(0, 10, 1, {});
  Rng rng(0);
  for (int trial = 0; trial < 20; ++trial) {
    const auto draw = [&](int low, int high) { return static_cast<int>(rng.integer(low, high)); };
    const int first = draw(0, 9);
    const at::Tensor loaded =
        pixels(first, 10 - first, draw(1, 11), {.workers = draw(0, 6), .prefetch = draw(1, 4)});
    EXPECT_TRUE(at::equal(loaded, reference.slice(0, first * int64_t{11}))) << trial;
  }
}

TEST_F(Loading, AnEpochRepeatsNoSampleAndDropsItsPartialBatch) {
  ASSERT_EQ(order.batches_per_epoch(), 4);
  std::set<int64_t> seen;
  for (int64_t number = 4; number < 8; ++number) {
    for (const int64_t index : order.batch(number)) seen.insert(index);
  }
  EXPECT_EQ(seen.size(), 44);
  EXPECT_NE(order.batch(0), order.batch(4));
}

TEST_F(Loading, TheSameSampleIsAugmentedAnewInEachEpoch) {
  const TrainingOrder fixed(from_yaml<Component<Sampler>>("sequential"), source, 50, Rng(3));
  Loader loader(source, fixed.requests(0, {}), {});
  const at::Tensor first = loader.next().value_or(Batch()).images.pixels;
  EXPECT_FALSE(at::equal(first, loader.next().value_or(Batch()).images.pixels));
}

TEST_F(Loading, EvaluationSeesEverySampleOnce) {
  Loader loader(source, evaluation_requests({.last = 50}, 16), {.workers = 3});
  std::vector<int64_t> sizes;
  int64_t expected = 0;
  while (const auto batch = loader.next()) {
    sizes.push_back(batch->size());
    for (const int64_t index : batch->indices) EXPECT_EQ(index, expected++);
  }
  EXPECT_THAT(sizes, ElementsAre(16, 16, 16, 2));
}

TEST_F(Loading, PrefetchIsBounded) {
  int requested = 0;
  const RequestStream requests = [&] {
    ++requested;
    return BatchRequest{.indices = {0, 1}};
  };
  Loader loader(source, requests, {.workers = 8, .prefetch = 3});
  for (int taken = 1; taken <= 5; ++taken) {
    loader.next();
    EXPECT_EQ(requested, taken + 3);
  }
}

TEST(Normalizer, ScalesOnTheDeviceAndPadsWithZero) {
  const SampleSource source(from_yaml<SplitOptions>("dataset: boxes"));
  const Batch loaded =
      Loader(source, evaluation_requests({.last = 2}, 2), {.size_divisor = 8}).next().value_or(Batch());
  EXPECT_EQ(loaded.images.pixels.scalar_type(), at::kByte);
  EXPECT_EQ(loaded.instances.at(0).boxes.size(0), 0);

  const Device device({.device = "cpu"});
  const Normalizer normalize({.mean = {0.5, 0.25, 0}, .std = {0.5}}, 3, device);
  const at::Tensor expected = at::zeros({2, 3, 8, 16});
  for (const int i : {0, 1})
    expected[i].slice(2, 0, 8 + i).copy_(at::tensor({1.0, 1.5, 2.0}).view({3, 1, 1}));
  EXPECT_LT(relative_error(normalize(loaded).images.pixels, expected), 1e-6);
}

class Folders : public testing::Test {
 protected:
  SampleSource open(const std::string& name) const {
    return SampleSource(from_yaml<SplitOptions>(
        concat("dataset: {name: image_folder, root: '", (scratch / name).string(), "'}")));
  }

  Scratch scratch;
  std::string png = png_file(plain_image({.height = 4, .width = 4}, 9));
};

TEST_F(Folders, LitterIsIgnoredAndContentBeatsTheExtension) {
  for (const char* name : {"b/deep/2.PNG", "b/1.jpg", "a/x y.png", ".cache/1.png", "__MACOSX/a/1.png"})
    scratch.write(fs::path("set") / name, png);
  for (const char* name : {"a/._x.png", "a/Thumbs.db", "a/notes.txt", "LICENSE"})
    scratch.write(fs::path("set") / name, "text");
  fs::create_directory_symlink("..", scratch / "set/b/deep/loop");
  const SampleSource source = open("set");
  EXPECT_THAT(source.info().class_names, ElementsAre("a", "b"));
  ASSERT_EQ(source.info().size, 3);
  EXPECT_THAT(source.name_of(2), testing::EndsWith("b/deep/2.PNG"));
  EXPECT_EQ(source.load(1, Rng(0)).annotations.label, 1);
}

TEST_F(Folders, ClassesAreMatchedByName) {
  scratch.write("val/cat/1.png", png);
  fs::create_directories(scratch / "val/unused");
  SampleSource source = open("val");
  source.use_classes({"ant", "bee", "cat"});
  EXPECT_EQ(source.load(0, Rng(0)).annotations.label, 2);
  EXPECT_THAT(refusal([&] { source.use_classes({"ant", "cats"}); }),
              HasSubstr("for 'cat' did you mean 'cats'?"));
}

TEST_F(Folders, TheFirstBadFileIsNamedWhenItsTurnComes) {
  for (int i = 10; i < 40; ++i)
    scratch.write(concat("set/a/", i, ".png"), i == 24 || i == 28 ? png.substr(0, 40) : png);
  const SampleSource source = open("set");
  for (const int workers : {0, 1, 5}) {
    Loader loader(source, evaluation_requests({.last = 30}, 10), {.workers = workers});
    EXPECT_TRUE(loader.next());
    EXPECT_THAT(refusal([&] { loader.next(); }), HasSubstr("24.png: damaged PNG"));
  }
}

}  // namespace
}  // namespace dtengine::test
