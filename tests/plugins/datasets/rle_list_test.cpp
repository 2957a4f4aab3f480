#include "tests/plugins/datasets/found_data_fixture.h"
#include "tests/support/option_effects.h"

namespace dtengine::test {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

class RunLengthMasks : public FoundData {
 protected:
  RunLengthMasks() {
    for (const char* name : {"a", "b"}) {
      scratch.write(concat("train_images/", name, ".png"), photo(1, {3, 4}));
      scratch.write(concat("test_images/", name, ".png"), photo(2, {3, 4}));
    }
    scratch.write("train_images/square.png", photo(3, {2, 2}));
  }

  /// The class map of the first image, row by row.
  std::vector<float> map_of(const std::string& table, const std::string& more = "") const {
    scratch.write("train.csv", table);
    const Field map = open("rle_list, file: '@/train.csv', root: '@/train_images'" + more)
                          ->annotations(0)
                          .fields.at(kClassMap);
    return {map.values().begin(), map.values().end()};
  }
  std::string problem(const std::string& table) const {
    return refusal([&] { map_of(table); });
  }
};

TEST_F(RunLengthMasks, RunsGoDownTheColumnsOrAlongTheRowsAsTheMasksShow) {
  const auto is_block = ElementsAre(0, 1, 1, 0, 0, 1, 1, 0, 0, 0, 0, 0);
  EXPECT_THAT(map_of("id,rle\na,4 2 7 2\n"), is_block);
  EXPECT_THAT(map_of("id,rle\na,2 2 6 2\n"), is_block);
  EXPECT_THAT(map_of("ImageId,EncodedPixels\nsquare.png,1 2\n"), ElementsAre(1, 0, 1, 0));
  EXPECT_THAT(problem("id,rle\nsquare,1 2\n"), HasSubstr("add 'order: columns' or 'order: rows'"));
  EXPECT_THAT(map_of("id,rle\nsquare,1 2\n", ", order: rows"), ElementsAre(1, 1, 0, 0));
}

TEST_F(RunLengthMasks, ACompetitionsTableIsFoundWithItsClasses) {
  scratch.write("sample_submission.csv", "ImageId,ClassId,EncodedPixels\na.png,dent,1 1\n");
  for (const char* table :
       {"ImageId,ClassId,EncodedPixels\na.png,dent,1 6\na.png,rust,6 4\nb.png,,\n",
        "Image_Label;EncodedPixels\r\na.png_dent;1 6\r\na.png_rust;6 4\r\nb.png_dent;\r\n"}) {
    scratch.write("train.csv", table);
    EXPECT_EQ(found_in("."), "segmentation | train 2: background 15, dent 5, rust 4") << table;
  }
  EXPECT_THAT(map_of("ImageId,ClassId,EncodedPixels\nsquare.png,2.0,1 1\n", ", classes: [steel, dent, rust]"),
              ElementsAre(2, 0, 0, 0));
}

TEST_F(RunLengthMasks, ABrokenMaskIsNamedByItsLine) {
  const std::string header = "ImageId,EncodedPixels\nb.png,1 1\n";
  EXPECT_THAT(problem(header + "a.png,1 2 5\n"), HasSubstr("line 3: its mask has a start without a length"));
  EXPECT_THAT(problem(header + "a.png,0 2\n"), HasSubstr("line 3: its mask has the run '0 2'"));
  EXPECT_THAT(problem(header + "a.png,5 2 1 2\n"), HasSubstr("line 3: its mask has the run '1 2'"));
  EXPECT_THAT(refusal([&] { found_in("."); }), HasSubstr("line 3: its mask has the run '1 2'"));
  EXPECT_THAT(problem(header + "b.png,10 4\n"), HasSubstr("line 3, reaches pixel 13"));
}

TEST_F(RunLengthMasks, EachOptionChangesTheResultOrIsRefused) {
  std::string rows = "ImageId,ClassId,EncodedPixels\n";
  for (const std::string name : {"a.rf.1", "a.rf.2", "b", "c", "d", "e", "f", "g"}) {
    for (const char* folder : {"", "others/"}) scratch.write(folder + name + ".png", photo(1, {2, 2}));
    rows += name + ".png,dent,1 2\n";
  }
  scratch.write("train.csv", rows);
  scratch.write("unlisted.png", photo(1, {2, 2}));
  scratch.write("more.csv", rows + "b.png,rust,4 1\n");
  scratch.write("titled.txt", "name\nsteel\ndent\n");
  scratch.write("western.txt", "caf\xE9\ndent\n");
  expect_option_effects(scratch.path(), "{name: rle_list, file: train.csv}",
                        with_division_rows({{"file", "more.csv"},
                                            {"root", "others"},
                                            {"order", "rows"},
                                            {"unannotated", "background"},
                                            {"grey", "true"},
                                            {"classes", "[steel, dent]"},
                                            {"encoding", "windows-1252", "classes: western.txt"},
                                            {"plain_class_file", "true", "classes: titled.txt"}}));
}

}  // namespace
}  // namespace dtengine::test
