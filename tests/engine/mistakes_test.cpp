#include "engine/eval/mistakes.h"

#include "tests/support/helpers.h"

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

}  // namespace
}  // namespace dtengine::test
