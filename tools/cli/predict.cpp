#include <spdlog/spdlog.h>

#include "dtengine/tuning.h"
#include "engine/images/drawing.h"
#include "engine/report/console.h"
#include "engine/train/output_guard.h"
#include "engine/train/prediction.h"
#include "engine/train/prediction_inputs.h"
#include "engine/train/predictor.h"
#include "engine/util/exit_status.h"
#include "engine/util/unicode.h"
#include "tools/cli/commands.h"

namespace dtengine::cli {
namespace {

/// Weaker detections are for scoring, not for looking at.
constexpr double kLeastScoreToShow = 0.5;

class Report {
 public:
  Report(const PredictArguments& arguments, const ModelCard& card) : arguments_(arguments), card_(card) {}

  /// `drawing` may be empty.
  void add(const fs::path& path, const Picture& picture, const Predictions& predictions,
           const fs::path& drawing) {
    Json json = {{"image", path.string()}};
    text_ = printable(path.string()) + ":";
    if (predictions.logits.defined())
      add_classes(predictions.logits[0].to(at::kCPU, at::kDouble).contiguous(), json);
    if (!predictions.objects.empty()) add_instances(predictions.objects.front(), json);
    print(concat((arguments_.json ? json_text(json) : text_), '\n'));
    if (!drawing.empty()) draw(drawing, picture, predictions, json);
  }

 private:
  void add_classes(const at::Tensor& logits, Json& json) {
    const auto [scores, labels] = logits.softmax(0).sort(/*stable=*/true, 0, /*descending=*/true);
    for (int64_t i = 0; i < std::min<int64_t>(arguments_.top, logits.numel()); ++i) {
      const std::string name = card_.class_name(labels[i].item<int64_t>());
      json["classes"].push_back({{"name", name}, {"score", scores[i].item<double>()}});
      text_ += fmt::format("  {} {:.4f}", printable(name), scores[i].item<double>());
    }
    if (!arguments_.logits) return;
    const std::span values(logits.const_data_ptr<double>(), logits.numel());
    json["logits"] = std::vector(values.begin(), values.end());
    text_ += "\n  logits:";
    for (const double value : values) text_ += fmt::format(" {:.6g}", value);
  }

  std::vector<Object> strong_ones(std::vector<Object> objects, double usual_least) const {
    std::erase_if(objects, [&](const Object& object) {
      return object.score < arguments_.min_score.value_or(usual_least);
    });
    return objects;
  }

  void add_instances(const std::vector<Object>& objects, Json& json) {
    json["instances"] = Json::array();
    for (const Object& object : strong_ones(objects, arguments_.json ? 0 : kLeastScoreToShow)) {
      const auto [left, top, right, bottom] = object.box;
      const std::string name = card_.class_name(object.label);
      Json& entry = json["instances"].emplace_back(
          Json{{"name", name}, {"score", object.score}, {"box", {left, top, right, bottom}}});
      if (object.mask.is_defined()) entry["mask"] = mask_json(object.mask);
      text_ += fmt::format("\n  {} {:.2f}  [{:.0f}, {:.0f}, {:.0f}, {:.0f}]", printable(name), object.score,
                           left, top, right, bottom);
    }
    if (json["instances"].empty()) text_ += "  nothing found";
  }

  void draw(const fs::path& path, const Picture& picture, const Predictions& predictions, const Json& json) {
    Image image = picture.decode();
    if (json.contains("classes")) {
      const Json& best = json["classes"][0];
      draw_label(image, 0, 0,
                 fmt::format("{} {:.2f}", best["name"].get<std::string>(), best["score"].get<double>()), {},
                 1 + (image.size().width / 300));
    }
    for (const auto& objects : predictions.objects)
      draw_objects(image, strong_ones(objects, kLeastScoreToShow), card_.class_names);
    save_image(path, image);
  }

  const PredictArguments& arguments_;
  const ModelCard& card_;
  std::string text_;
};

}  // namespace

int predict_images(const PredictArguments& arguments) {
  const auto inputs = PredictionInputs::from(arguments.target.overrides, arguments.drawings);
  const Target target = open_target(arguments.target.path, arguments.target.best);
  Predictor predictor(target, inputs.overrides, arguments.target.use(), arguments.min_score);
  std::vector<fs::path> drawings(inputs.images.size());
  if (!arguments.drawings.empty()) {
    drawings = inputs.mirrored_in(arguments.drawings);
    OutputGuard guard = guard_inputs(target, predictor.config());
    guard.protect(inputs.images);
    for (const fs::path& drawing : drawings) guard.require_free(drawing, OutputGuard::Kind::kDrawing);
  }
  predictor.fuse();
  const FixedWeights fixed;

  Report report(arguments, predictor.card());
  int status = 0;
  for (size_t i = 0; i < inputs.images.size(); ++i) {
    const fs::path& path = inputs.images[i];
    try {
      const Picture picture = predictor.open(path);
      report.add(path, picture, predictor.predict(picture), drawings[i]);
    } catch (const InputError& error) {
      spdlog::error("{}: {}", path.string(), error.what());
      status = kExitBadInput;
    }
  }
  return status;
}

}  // namespace dtengine::cli
