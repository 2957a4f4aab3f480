// The splits that `dtengine train` and `dtengine check FOLDER` make of the data and of the user's options.
#include <iomanip>
#include <sstream>

#include "dtengine/text.h"
#include "tests/support/cli_fixture.h"
#include "tests/support/image_files.h"

namespace dtengine::test {
namespace {

class TrainSplits : public Cli {
 protected:
  static Arguments small_model() { return {"--model", "small_convnet", "--size", "8", "threads=1"}; }

  std::string next_image() { return png_file(plain_image({8, 8}, images_++)); }

  /// Images, and a list with a line for each. Its labels take turns, and each `patient` has three images.
  void write_list(const std::string& list, int count, const std::vector<std::string>& labels,
                  const std::string& titles = "image,label,patient") {
    std::string text = titles + '\n';
    for (int i = 0; i < count; ++i) {
      const std::string name = concat(images_, ".png");
      scratch.write(fs::path(list).parent_path() / name, next_image());
      text += concat(name, ',', labels[i / 3 % labels.size()], ",p", i / 3, '\n');
    }
    scratch.write(list, text);
  }

  Json checked(const Arguments& arguments) const {
    const Outcome outcome = dtengine(Arguments{"check", "--json"} + arguments + small_model());
    EXPECT_THAT(outcome, ends_with(0));
    return Json::parse(outcome.out);
  }

 private:
  int images_ = 0;
};

TEST_F(TrainSplits, APatientsImagesStayOnOneSide) {
  write_list("scans/train.csv", 36, {"clear", "spot"});
  // A fifth of each class would be four images.
  EXPECT_EQ(checked({"scans"})["val"]["classes"], Json::parse(R"({"clear": 3, "spot": 3})"));
  EXPECT_EQ(checked({"scans", "data.train.dataset.group_pattern=.+"})["val"]["images"], 8);
  EXPECT_EQ(checked({"scans", "data.train.dataset.group_column=null"})["val"]["images"], 8);
  write_list("scans/val.csv", 6, {"clear", "spot"});
  EXPECT_EQ(checked({"scans"})["train"]["images"], 36);
}

TEST_F(TrainSplits, AnOptionOfTheDataServesItsValidationFileToo) {
  for (const char* list : {"one/train.csv", "one/val.csv", "two/train.csv"})
    write_list(list, 6, {"cat", "dog"}, "image,animal,farm");
  EXPECT_EQ(checked({"one", "data.train.dataset.label_column=animal"})["val"]["classes"]["dog"], 3);
  EXPECT_THAT(dtengine({"check", "one", "two"}),
              ends_with(2, {"data.train.dataset.datasets.0.OPTION=VALUE"}));
  const Json both = checked({"one", "two", "data.train.dataset.datasets.0.label_column=animal",
                             "data.train.dataset.datasets.1.label_column=animal"});
  EXPECT_EQ(both["val"]["classes"], Json::parse(R"({"cat": 4, "dog": 4})"));
}

TEST_F(TrainSplits, JoinedFoldersNumberTheirValidationLabelsAsTheirTrainingLabels) {
  write_list("one/train.csv", 9, {"1", "2", "3"});
  write_list("one/val.csv", 6, {"1", "2"});
  scratch.write("one/classes.txt", "cat\ndog\nfox\n");
  write_list("two/train.csv", 6, {"cat", "dog"});
  EXPECT_EQ(checked({"one", "two"})["val"]["classes"], Json::parse(R"({"cat": 4, "dog": 4, "fox": 0})"));
}

TEST_F(TrainSplits, TheCommandForTheTestSplitScoresAllOfIt) {
  for (int i = 0; i < 20; ++i)
    scratch.write(concat("pets/", i < 12 ? "train/" : "test/", i % 2 == 0 ? "cat/" : "dog/", i, ".png"),
                  next_image());
  const Outcome trained = dtengine(Arguments{"train", "pets", "train.length=1 step",
                                             "data.train.dataset.folds=3", "data.train.dataset.fold=1"} +
                                   small_model());
  ASSERT_THAT(trained, ends_with(0, {"The test split takes no part in training", "dtengine eval"}));
  const std::string line = trained.out.substr(trained.out.rfind("eval runs"));
  std::istringstream words(line.substr(0, line.find("  # ")));
  Arguments command;
  for (std::string word; words >> std::quoted(word, '\'');) command.push_back(word);
  EXPECT_THAT(dtengine(command), ends_with(0, {"8 samples"}));
}

}  // namespace
}  // namespace dtengine::test
