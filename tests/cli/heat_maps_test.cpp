// What `predict` makes of a classifier's features, which is heat maps and embeddings; and the legend of a
// mask.
#include <ATen/ATen.h>
#include <torch/csrc/autograd/autograd.h>

#include <set>

#include "dtengine/backbone.h"
#include "dtengine/io/picture.h"
#include "engine/drawing/drawing.h"
#include "engine/drawing/label.h"
#include "engine/infer/heat_map.h"
#include "engine/infer/load_predictor.h"
#include "engine/infer/prediction.h"
#include "engine/model/weights.h"
#include "tests/support/helpers.h"
#include "tests/support/image_files.h"
#include "tests/support/task_models_fixture.h"

namespace dtengine::test {
namespace {

class HeatMaps : public TaskModels {
 protected:
  static constexpr Color kGround = {100, 100, 100};

  Outcome predict_channels(const Arguments& more, const Environment& environment = {}) const {
    scratch.write("channels.yaml", concat("plugin_paths: ['", fixture("pixel_models").string(), "', '",
                                          fixture("third_party").string(), "']\ndevice: ", test_device(), R"(
model: channel_classifier
data:
  train: {dataset: {name: image_folder, root: data/train}}
  normalize: {mean: 0.5, std: 0.25}
)"));
    return dtengine(Arguments{"predict", "channels.yaml", "--allow-untrained"} + more, environment);
  }

  /// The centre of the pixels that are tinted orange or red, and the box of all that are tinted. The caption
  /// is left out.
  static std::pair<std::array<double, 2>, Box> hot_spot_and_tinted_area(const Image& photo,
                                                                        const Image& drawn) {
    std::array<double, 2> sum{};
    double count = 0;
    Box tinted{.left = INFINITY, .top = INFINITY};
    for (int y = 2 * kLabelHeight; y < photo.size().height; ++y) {
      for (int x = 0; x < photo.size().width; ++x) {
        const auto tint = [&](int c) { return (2 * drawn.pixel(y, x)[c]) - photo.pixel(y, x)[c]; };
        if (std::equal(photo.pixel(y, x), photo.pixel(y, x) + 3, drawn.pixel(y, x))) continue;
        tinted = {std::min<double>(tinted.left, x), std::min<double>(tinted.top, y),
                  std::max<double>(tinted.right, x + 1), std::max<double>(tinted.bottom, y + 1)};
        if (tint(0) < 250 || tint(1) > 150) continue;
        sum = {sum[0] + x + 0.5, sum[1] + y + 0.5};
        ++count;
      }
    }
    return {{sum[0] / count, sum[1] / count}, tinted};
  }

  struct Explained {
    std::shared_ptr<Model> model;
    at::Tensor pixels;
    int64_t label;
    at::Tensor cells;
  };

  /// The heat map of one image of noise, from a model with random weights.
  Explained explain(const std::string& model, const Arguments& more = {}, Size size = {32, 48}) const {
    const fs::path config =
        scratch.write("random.yaml", concat("device: cpu\nprecision: fp32\nmodel: ", model, R"(
data: {train: {dataset: {name: synthetic, classes: 4, size: 32}}}
)"));
    Predictor predictor = load_predictor(open_target(config, /*best=*/false), more,
                                         {.required_weights = RequiredWeights::kNone});
    const Experiment& experiment = predictor.experiment();
    for (const at::Tensor& tensor : experiment.model().object()->parameters())
      tensor.detach().add_(0.1 * at::randn_like(tensor));
    predictor.fuse();
    const Batch batch = batch_of_copies(experiment, noise_image(experiment, size), 1);
    const Predictions predictions = predict(experiment, batch);
    const HeatMap map = heat_map_of(experiment, batch, predictions, 0);
    EXPECT_EQ(map.label, predictions.logits.argmax().item<int64_t>());
    const std::vector<float> cells(map.cells.values().begin(), map.cells.values().end());
    return {experiment.model().object(), batch.images.pixels, map.label,
            at::tensor(cells).view(map.cells.shape())};
  }
};

TEST_F(HeatMaps, ShowTheEvidenceAtItsPlaceInThePhoto) {
  Image photo({.height = 240, .width = 400}, 3, kGround);
  photo.fill({.top = 150, .left = 225, .size = {40, 40}}, {255, 0, 0});
  photo.fill({.top = 70, .left = 130, .size = {25, 25}}, {0, 255, 0});
  scratch.write("photo.png", png_file(photo));
  constexpr double kBelowCaption = 2 * kLabelHeight;
  const std::map<std::string, Box> seen_by_transforms = {
      {"[{name: resize, size: [96, 96]}]", {0, kBelowCaption, 400, 240}},
      {"[{name: resize, size: 120}, {name: center_crop, size: 80}]", {120, 40, 280, 200}},
      {"[{name: letterbox, size: 128}]", {0, kBelowCaption, 400, 240}}};
  // The last two have no map that explains their logits, and so are explained by occlusion.
  const std::map<std::string, double> tolerance_by_model = {
      {"channel_classifier", 6},
      {"{name: watched, inner: channel_classifier}", 12},
      {"{name: channel_classifier, reverses_classes: true}", 12}};
  for (const auto& [transforms, seen] : seen_by_transforms) {
    for (const auto& [model, tolerance] : tolerance_by_model) {
      SCOPED_TRACE(concat(model, ' ', transforms));
      ASSERT_THAT(predict_channels({"photo.png", "--draw", "out", "--heat-map", "model={}", "model=" + model,
                                    "data.val.transforms=" + transforms}),
                  ends_with(0));
      const auto [spot, tinted] =
          hot_spot_and_tinted_area(photo, Picture(read_bytes(scratch / "out/photo.png")).decode());
      EXPECT_THAT(spot, testing::Pointwise(testing::DoubleNear(tolerance), {245, 170}));
      EXPECT_EQ(tinted, seen);
    }
  }
}

TEST_F(HeatMaps, ChangeNoAnswerAndDoNotDependOnTheBatch) {
  ASSERT_THAT(
      train("run", {"model={}", "model={name: resnet, depth: 20, base_width: 8}", "train.length=1 step"}),
      ends_with(0));
  const Arguments command = {"predict",  "run",    "data/val", "--json",
                             "--logits", "--size", "64",       "device=cpu"};
  const Arguments heat = command + Arguments{"--heat-map", "--draw"};
  EXPECT_EQ(dtengine(heat + Arguments{"together"}).out, dtengine(command).out);
  ASSERT_THAT(dtengine(heat + Arguments{"alone", "eval.batch_size=1"}), ends_with(0));
  EXPECT_TRUE(contents("together") == contents("alone"));
}

TEST_F(HeatMaps, OfAConvolutionalNetworkAreItsClassActivationMaps) {
  for (const Arguments& more : {Arguments(), Arguments{"blocks=repvgg"}}) {
    const auto [model, pixels, label, cells] = explain("{name: resnet, depth: 20, base_width: 8}", more);
    model->to(at::kDouble);
    const at::Tensor features =
        dynamic_cast<BackboneModel&>(*model).forward_features(pixels.to(at::kDouble))[0];
    const at::Tensor weights = weights_of(*model).at("fc.weight")[label];
    ASSERT_EQ(cells.sizes(), at::IntArrayRef({8, 12}));
    EXPECT_LT(relative_error(cells, at::einsum("c,chw->hw", {weights, features}) / cells.numel()), 1e-4);
  }
}

TEST_F(HeatMaps, OfAVisionTransformerAreAttentionTimesItsGradientPlusTheMeansShare) {
  const auto [model, pixels, label, cells] = explain(
      "{name: vit, depth: 1, width: 16, heads: 2, patch_size: 8, image_size: 32, pooling: token_and_mean, "
      "antialias: false}");
  model->to(at::kDouble);
  const NamedTensors own = weights_of(*model);
  const auto linear = [&](const std::string& name, const at::Tensor& x) {
    return at::linear(x, own.at(name + ".weight"), own.at(name + ".bias"));
  };
  const auto norm = [&](const std::string& name, const at::Tensor& x) {
    return at::layer_norm(x, 16, own.at(name + ".weight"), own.at(name + ".bias"), 1e-6);
  };
  const at::Tensor positions = at::upsample_bicubic2d(
      own.at("pos_embed")[0].slice(0, 1).t().reshape({1, 16, 4, 4}), {4, 6}, /*align_corners=*/false);
  const at::Tensor patches = at::conv2d(pixels.to(at::kDouble), own.at("patch_embed.proj.weight"),
                                        own.at("patch_embed.proj.bias"), 8);
  at::Tensor x =
      at::cat({own.at("cls_token")[0] + own.at("pos_embed")[0][0], (patches + positions)[0].flatten(1).t()});
  const at::Tensor qkv =
      linear("blocks.0.attn.qkv", norm("blocks.0.norm1", x)).view({25, 3, 2, 8}).permute({1, 2, 0, 3});
  const at::Tensor attention =
      (at::matmul(qkv[0], qkv[1].mT()) / std::sqrt(8.0)).softmax(2).detach().requires_grad_();
  x = x + linear("blocks.0.attn.proj", at::matmul(attention, qkv[2]).transpose(0, 1).flatten(1));
  x = norm("norm",
           x + linear("blocks.0.mlp.fc2", at::gelu(linear("blocks.0.mlp.fc1", norm("blocks.0.norm2", x)))));
  const std::vector<at::Tensor> head = own.at("head.weight")[label].chunk(2);
  const at::Tensor gradient = torch::autograd::grad({x[0].dot(head[0])}, {attention}).front();
  const at::Tensor shares =
      (attention * gradient).sum(at::IntArrayRef{0, 1}).slice(0, 1) + (x.slice(0, 1).mv(head[1]) / 24);
  EXPECT_LT(relative_error(cells, at::avg_pool2d(shares.detach().view({1, 4, 6}), 3, 1, 1)[0]), 1e-4);
}

TEST_F(HeatMaps, ComeFromTheGradientForEveryKindOfHead) {
  // Occlusion would give 8 x 8 cells.
  const std::string vit = "{name: vit, depth: 2, width: 16, heads: 2, patch_size: 8, image_size: 32";
  for (const std::string& model :
       Arguments{vit + '}', vit + ", pooling: mean}", vit + ", register_tokens: 2}", "small_convnet",
                 "{name: convnext, variant: atto}", "{name: mobilenet_v3, variant: small}"}) {
    const at::Tensor cells = explain(model, {}, {64, 96}).cells;
    EXPECT_EQ(3 * cells.size(0), 2 * cells.size(1)) << model;
    EXPECT_GT(cells.std().item<double>(), 0) << model;
  }
}

TEST_F(HeatMaps, EmbeddingsTakeNoPassOfTheirOwn) {
  const auto images_seen = [&](const char* log, const Arguments& more) {
    EXPECT_THAT(predict_channels(Arguments{"data/val"} + more, {{"PASS_LOG", log}}), ends_with(0));
    return read_text(scratch / log).size();
  };
  const size_t without = images_seen("without.log", {});
  EXPECT_GE(without, 9);
  EXPECT_EQ(images_seen("with.log", {"--embeddings", "all.npy"}), without);
  EXPECT_EQ(read_text(scratch / "all.npy").size(), 128 + (sizeof(float) * 9 * 3));
}

TEST(Legend, NamesEachTintedClassInItsOwnColour) {
  constexpr Size kSize{.height = 120, .width = 400};
  std::vector<std::string> names = {"background"};
  for (int label = 1; label < 30; ++label) names.push_back(concat("class ", label));
  std::vector<float> labels(int64_t{kSize.height} * kSize.width);
  const std::vector<int> present = {1, 9, 17};
  std::ranges::copy(present, labels.begin());
  Image image(kSize, 3, {});
  draw(image, {.class_map = Field({kSize.height, kSize.width}, labels)}, names);

  Image expected(kSize, 3, {});
  std::set<Color> colors;
  for (int i = 0, left = 0; i < std::ssize(present); left += label_width(names[present[i++]], 1)) {
    Color color{};
    std::copy_n(image.pixel(kSize.height - kLabelHeight, left), 3, color.begin());
    colors.insert(color);
    draw_label(expected, kSize.height - kLabelHeight, left, names[present[i]], color, 1);
    for (int c = 0; c < 3; ++c) expected.pixel(0, i)[c] = color.at(c) / 2;
  }
  EXPECT_EQ(colors.size(), present.size());
  EXPECT_TRUE(std::ranges::equal(image.bytes(), expected.bytes()));
}

}  // namespace
}  // namespace dtengine::test
