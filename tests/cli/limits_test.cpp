#include "dtengine/text.h"
#include "tests/support/photos_fixture.h"

namespace dtengine::test {
namespace {

using Limits = Photos;

TEST_F(Limits, OfAConfigAreRefusedByName) {
  std::string values = "seed: [";
  for (int i = 0; i < 7'000'000; ++i) values += "1,";
  std::string keys;
  for (int i = 0; i < 100'000; ++i) keys += concat("key", i, ": 1\n");
  scratch.write("values.yaml", values + "]");
  scratch.write("keys.yaml", keys);
  scratch.write("bases0.yaml", "");
  for (int i = 1; i <= 40; ++i)
    scratch.write(concat("bases", i, ".yaml"),
                  concat("base: [bases", i - 1, ".yaml, bases", i - 1, ".yaml]"));
  for (const char* config : {"values.yaml", "keys.yaml", "bases40.yaml"})
    EXPECT_THAT(dtengine({"check", config}), ends_with(2, {config, "limit"}));
}

TEST_F(Limits, AStrayCommaOrQuoteIsAnErrorWithItsPlace) {
  EXPECT_THAT(train("run", {"blocks=[repvgg],[acblock]"}),
              ends_with(2, {"blocks=[repvgg],[acblock]", "comma"}));
  scratch.write("quote.yaml", "base: photos.yaml\noutput_dir: 'run\nseed: 3\n");
  EXPECT_THAT(dtengine({"run", "quote.yaml"}), ends_with(2, {"quote.yaml:2", "quote"}));
}

TEST_F(Limits, AHugeAnnotationFileIsNotRead) {
  fs::resize_file(scratch.write("huge.json", "{"), uint64_t{5} << 30U);
  for (const char* dataset : {"{name: coco, annotations: huge.json}", "{name: image_list, file: huge.json}"})
    EXPECT_THAT(train("run", {concat("data.train.dataset=", dataset)}),
                ends_with(2, {"huge.json", "limit is 4 GiB"}));
}

TEST_F(Limits, ListsAreCutWithACount) {
  std::string list;
  for (int i = 0; i < 8; ++i) list += concat("data/train/red/", i, ".png,", i == 0 ? 99'999 : 0, '\n');
  scratch.write("list.csv", list);
  const Outcome outcome = dtengine({"check", "photos.yaml", "data.val.dataset=null",
                                    "data.train.dataset={name: image_list, file: list.csv}"});
  EXPECT_THAT(outcome.out, testing::HasSubstr("and 99978 more"));
  EXPECT_LT(std::ranges::count(outcome.out, '\n'), 200);
}

}  // namespace
}  // namespace dtengine::test
