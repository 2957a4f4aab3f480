#include <torch/torch.h>

#include "tests/support/helpers.h"

namespace dtengine::test {
namespace {

using Role = Object::Role;
using ObjectsByImage = std::vector<std::vector<Object>>;

MetricResult coco_map(const ObjectsByImage& found, const ObjectsByImage& truths, bool has_masks = false) {
  const auto metric = from_yaml<Component<Metric>>("coco_map")
                          .build({.class_names = {"a", "b", "c"}, .predicts_masks = has_masks})
                          .object();
  Batch batch;
  for (const auto& objects : truths) batch.originals.push_back({.objects = objects});
  return metric->compute(metric->records({.objects = found}, batch));
}

TEST(CocoMap, TheTruthScoresOneAndNothingScoresZero) {
  const auto source =
      open_source("{dataset: {name: scenes, size: 256, objects: [0, 6]}}", Split::kValidation);
  ObjectsByImage truths(30);
  for (size_t i = 0; i < truths.size(); ++i)
    truths[i] = source->load(static_cast<int64_t>(i), Rng(0)).original.objects;
  const Scores perfect = coco_map(truths, truths, true).scores;
  const Scores blind = coco_map(ObjectsByImage(30), truths, true).scores;
  EXPECT_EQ(perfect.size(), 28);
  for (const char* name : {"bbox_map", "bbox_map75", "bbox_mar100", "segm_map", "segm_map_medium"}) {
    EXPECT_DOUBLE_EQ(perfect.at(name), 1) << name;
    EXPECT_EQ(blind.at(name), 0) << name;
  }
}

TEST(CocoMap, AWorkedExample) {
  // By score: a hit, a stray, and a box that overlaps the second object by 0.625.
  const MetricResult result =
      coco_map({{{.box = {0, 0, 10, 10}, .score = 0.9}, {.box = {50, 50, 60, 60}, .score = 0.8}},
                {{.box = {0, 0, 16, 10}, .score = 0.7}}},
               {{{.box = {0, 0, 10, 10}}}, {{.box = {0, 0, 10, 10}}}});
  const double both = (51 + (50 * 2.0 / 3)) / 101;
  EXPECT_DOUBLE_EQ(result.scores.at("bbox_map75"), 51.0 / 101);
  EXPECT_NEAR(result.scores.at("bbox_map50"), both, 1e-12);
  EXPECT_NEAR(result.scores.at("bbox_map"), (0.3 * both) + (0.7 * 51 / 101), 1e-12);
  EXPECT_NEAR(result.scores.at("bbox_mar100"), 0.65, 1e-12);
  EXPECT_EQ(result.scores.at("bbox_map_large"), -1);
  EXPECT_NEAR(result.tables.at(0).values[0][1].item<double>(), both, 1e-12);
  EXPECT_TRUE(result.tables.at(0).values[1][0].isnan().item<bool>());
}

TEST(CocoMap, TheBestThresholdNeverCutsATie) {
  const auto box = [](double left, double score) {
    return Object{.box = {left, 0, left + 10, 10}, .score = score};
  };
  // By score: two hits, then a hit that is tied with three strays, and a stray.
  const MetricResult result = coco_map(
      {{box(0, 0.9), box(20, 0.8), box(40, 0.6), box(60, 0.6), box(80, 0.6), box(100, 0.6), box(120, 0.1)}},
      {{box(0, 1), box(20, 1), box(40, 1)}});
  EXPECT_DOUBLE_EQ(result.scores.at("best_threshold"), 0.7);
  EXPECT_DOUBLE_EQ(result.scores.at("bbox_precision"), 1);
  EXPECT_DOUBLE_EQ(result.scores.at("bbox_recall"), 2.0 / 3);
  EXPECT_DOUBLE_EQ(result.scores.at("bbox_f1"), 0.8);
  const Table& table = result.tables.back();
  EXPECT_EQ(table.rows.at(11), "0.60");
  EXPECT_TRUE(table.values[11].allclose(torch::tensor({0.5, 1.0, 2.0 / 3}, at::kDouble)));
}

TEST(CocoMap, CrowdsAndHardCasesAreNeitherMissedNorHeldAgainstADetector) {
  const std::vector<Object> truths = {{.box = {0, 0, 10, 10}},
                                      {.box = {20, 0, 90, 90}, .role = Role::kCrowd},
                                      {.box = {0, 50, 10, 60}, .role = Role::kDifficult}};
  std::vector<Object> found = {{.box = {30, 30, 40, 40}},
                               {.box = {50, 30, 60, 40}},
                               {.box = {0, 50, 10, 60}},
                               {.box = {0, 0, 10, 10}, .score = 0.5}};
  EXPECT_DOUBLE_EQ(coco_map({found}, {truths}).scores.at("bbox_map"), 1);
  found.push_back({.box = {0, 50, 2, 52}});  // Unlike a crowd, a hard case covers nothing but itself.
  EXPECT_DOUBLE_EQ(coco_map({found}, {truths}).scores.at("bbox_map"), 0.5);
}

}  // namespace
}  // namespace dtengine::test
