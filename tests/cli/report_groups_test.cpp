// Which runs `report` takes for folds of one another.
#include "tests/support/photos_fixture.h"

namespace dtengine::test {
namespace {

using ReportGroups = Photos;

TEST_F(ReportGroups, HoldEachFoldOnceWhateverItsFreeKeys) {
  const auto fold = [](int number) {
    return Arguments{"data.val=null", "data.train.dataset.folds=3",
                     concat("data.train.dataset.fold=", number)};
  };
  ASSERT_THAT(train("fold0", fold(0) + Arguments{"seed=5"}), ends_with(0));
  ASSERT_THAT(train("fold0", fold(0) + Arguments{"--restart"}), ends_with(0));
  ASSERT_THAT(train("fold1", fold(1) + Arguments{"data.workers=0", "train.log_every=3 steps",
                                                 "checkpoint.every=5 steps"}),
              ends_with(0));
  copy("fold1", "spare");
  const Outcome outcome = dtengine({"report", "fold0.old1", "fold0", "fold1", "spare", "--json"});
  ASSERT_THAT(outcome, ends_with(0));
  const Json groups = Json::parse(outcome.out)["groups"];
  ASSERT_EQ(groups.size(), 3);
  EXPECT_EQ(groups[0]["runs"], Json::array({"fold0.old1"}));
  EXPECT_EQ(groups[1]["runs"], Json::array({"fold0", "fold1"}));
  EXPECT_DOUBLE_EQ(groups[1]["metrics"]["loss"]["mean"], (result("fold0")["metrics"]["loss"].get<double>() +
                                                          result("fold1")["metrics"]["loss"].get<double>()) /
                                                             2);
}

}  // namespace
}  // namespace dtengine::test
