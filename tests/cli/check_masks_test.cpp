#include "tests/support/cli_fixture.h"
#include "tests/support/image_files.h"

namespace dtengine::test {
namespace {

using CheckMasks = Cli;

TEST_F(CheckMasks, CountsThePixelsOfEachClassAndTheIgnoredOnes) {
  Image mask({32, 32}, 1, {});
  mask.fill({0, 0, {10, 10}}, {1, 1, 1});
  mask.fill({20, 0, {3, 7}}, {255, 255, 255});
  for (const uint8_t level : {1, 2}) {
    scratch.write(concat("images/", int{level}, ".png"), png_file(plain_image({32, 32}, level)));
    scratch.write(concat("masks/", int{level}, ".png"), png_file(mask));
  }
  scratch.write("masks.yaml", R"(
model: {name: unet, width: 4, backbone: {name: resnet, depth: 20, base_width: 8}}
data:
  batch_size: 2
  train: {dataset: {name: mask_folder, images: images, masks: masks, classes: [soil, crop]}}
optimizer: {name: adamw, lr: 0.002}
train: {length: 2 steps}
)");
  const Outcome outcome = dtengine({"check", "masks.yaml"});
  EXPECT_THAT(outcome, ends_with(0));
  EXPECT_THAT(outcome.out, testing::ContainsRegex("soil +1806\ncrop +200\n\\(ignored\\) +42\n"));
}

}  // namespace
}  // namespace dtengine::test
