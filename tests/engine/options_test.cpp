#include "tests/support/helpers.h"

namespace dtengine::test {
namespace {

using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;

struct Settings {
  int count = 3;
  double share = 0.5;
  std::string mode = "fast";
  std::vector<int> sides = {1, 2};
  std::optional<Length> wait;

  void declare(Schema& schema) {
    schema.add("count", count, "a count").at_least(1);
    schema.add("share", share, "a share")
        .above(0)
        .below(1)
        .must([this] { return share * count < 5; }, "is too much");
    schema.add("mode", mode, "a mode").one_of({"fast", "careful"});
    schema.add("sides", sides, "some sides").at_most(9);
    schema.add("wait", wait, "a wait");
  }
};

template <class T>
std::string refusal_of(const std::string& yaml) {
  return refusal([&] { from_yaml<T>(yaml); });
}

TEST(Options, AbsentAndNullKeepTheDefault) {
  const auto settings = from_yaml<Settings>("count: null\nsides: 7");
  EXPECT_EQ(settings.count, 3);
  EXPECT_EQ(settings.mode, "fast");
  EXPECT_THAT(settings.sides, ElementsAre(7));
  EXPECT_FALSE(settings.wait);
}

TEST(Options, WhatIsWrittenReadsBackTheSame) {
  Rng rng(1);
  for (int trial = 0; trial < 200; ++trial) {
    const Settings settings{.count = 1,
                            .share = std::pow(10, rng.uniform(-20, -0.1)),
                            .wait = Length::epochs(rng.uniform(0, 99))};
    const auto again = from_yaml<Settings>(yaml_text(OptionType<Settings>::write(settings)));
    EXPECT_EQ(again.share, settings.share);
    EXPECT_EQ(again.wait.value_or(Length()).amount, settings.wait.value_or(Length()).amount);
  }
}

TEST(Options, EveryMistakeIsReportedWithLineKeyAndMend) {
  EXPECT_THAT(
      refusal_of<Settings>("cuont: 1\nshare: 1\nmode: carefull\nsides: [1, 10]\nwait: 5"),
      AllOf(HasSubstr("5 problems"), HasSubstr("test.yaml:1: cuont: unknown key; did you mean 'count'?"),
            HasSubstr("test.yaml:2: share: 1 is out of range; it must be above 0 and below 1"),
            HasSubstr("test.yaml:3: mode: 'carefull' is not allowed; did you mean 'careful'?"),
            HasSubstr("test.yaml:4: sides: 10 is out of range"),
            HasSubstr("test.yaml:5: wait: 5 has no unit; write '5 epochs' or '5 steps'")));
  EXPECT_EQ(refusal_of<Settings>("count: 20\nshare: 0.5"), "test.yaml:2: share: 0.5 is too much");
}

TEST(Options, AMistakeWithoutAPlaceStartsWithItsKey) {
  Problems problems;
  problems.add(Place(), "data.size", "missing");
  EXPECT_THAT(problems.take("data"), ElementsAre("data.size: missing"));
}

TEST(Options, NumbersAreReadAsPeopleWriteThem) {
  EXPECT_EQ(from_yaml<double>("1e-4"), 0.0001);
  EXPECT_EQ(from_yaml<double>("'+.5'"), 0.5);
  EXPECT_EQ(from_yaml<int>("90_000"), 90000);
  EXPECT_EQ(from_yaml<int>("1e3"), 1000);
  EXPECT_EQ(from_yaml<int>("010"), 10);
  EXPECT_EQ(from_yaml<int64_t>("9007199254740993"), 9007199254740993);
  EXPECT_TRUE(from_yaml<bool>("Yes"));
  EXPECT_THAT(refusal_of<double>("0,1"), HasSubstr("with a point"));
  EXPECT_THAT(refusal_of<double>("76%"), HasSubstr("fraction"));
  EXPECT_THAT(refusal_of<double>("nan"), HasSubstr("expected a number"));
  EXPECT_THAT(refusal_of<int>("1.5"), HasSubstr("integer"));
  EXPECT_THAT(refusal_of<int>("3000000000"), HasSubstr("too large"));
  EXPECT_THAT(refusal_of<int>("[1]"), HasSubstr("expected one value"));
  EXPECT_THAT(refusal_of<bool>("2"), HasSubstr("true or false"));
  EXPECT_THAT(refusal_of<Size>("[0, 3]"), HasSubstr("at least 1"));
}

TEST(Options, PathsStartAtTheirFileOrAtHome) {
  setenv("HOME", "/home/someone", 1);
  EXPECT_EQ(from_yaml<std::filesystem::path>("../data/./a/"), "/data/a");
  EXPECT_EQ(from_yaml<std::filesystem::path>("~/a"), "/home/someone/a");
  EXPECT_EQ(from_yaml<std::filesystem::path>("/b"), "/b");
}

TEST(Length, IsStepsOrEpochs) {
  EXPECT_EQ(Length::parse("1 epoch").in_steps(93), 93);
  EXPECT_EQ(Length::parse("2.5 Epochs").in_steps(10), 25);
  EXPECT_EQ(Length::parse("0.001 epochs").in_steps(10), 1);
  EXPECT_EQ(Length::parse("7steps").in_steps(10), 7);
  for (const char* text : {"1.5 steps", "-1 epoch", "five epochs", "3 iterations", ""}) {
    EXPECT_THAT(refusal([&] { Length::parse(text); }), HasSubstr(concat("'", text, "'")));
  }
}

TEST(Duration, NeedsAUnit) {
  EXPECT_EQ(Duration::parse("1.5 hours").seconds, 5400);
  EXPECT_EQ(Duration::parse("30min").seconds, 1800);
  EXPECT_EQ(Duration::parse("2 s").seconds, 2);
  EXPECT_THAT(refusal([] { Duration::parse("30"); }), HasSubstr("'30 minutes'"));
  EXPECT_THAT(refusal([] { Duration::parse("30 ms"); }), HasSubstr("not a duration"));
}

TEST(Component, NestedOnesAreValidatedToo) {
  EXPECT_EQ(refusal_of<Component<Model>>("name: box_finder\nbackbone:\n  name: resnet\n  dept: 18"),
            "test.yaml:4: backbone.dept: not an option of 'resnet'; did you mean 'depth'?");
}

TEST(Rng, HasFixedDefinitions) {
  // SplitMix64's published first outputs for seed 0.
  Rng rng(0);
  EXPECT_EQ(rng.bits(), 0xe220a8397b1dcdafU);
  EXPECT_EQ(rng.bits(), 0x6e789e6aa1b965f4U);
  EXPECT_EQ(Rng(0).integer(10, 1009), 10 + (0xe220a8397b1dcdafU % 1000));
  EXPECT_EQ(Rng(0).uniform(), static_cast<double>(0xe220a8397b1dcdafU >> 11U) / 9007199254740992.0);
  EXPECT_EQ(Rng(0).fork(5).bits(), Rng(Rng(0xe220a8397b1dcdafU + 5).bits()).bits());
}

TEST(Rng, ShufflesEvenlyAcrossForks) {
  std::map<std::vector<int>, int> counts;
  for (int key = 0; key < 24'000; ++key) {
    std::vector<int> items = {0, 1, 2, 3};
    Rng(7).fork(key).shuffle(items);
    ++counts[items];
  }
  EXPECT_EQ(counts.size(), 24);
  for (const auto& [order, count] : counts) EXPECT_NEAR(count, 1000, 130);  // Four standard deviations.
}

}  // namespace
}  // namespace dtengine::test
