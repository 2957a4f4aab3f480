#include <spdlog/spdlog.h>

#include <iostream>
#include <set>

#include "dtengine/tuning.h"
#include "engine/datasets/image_paths.h"
#include "engine/images/drawing.h"
#include "engine/train/prediction.h"
#include "engine/train/predictor.h"
#include "engine/util/exit_status.h"
#include "tools/cli/commands.h"

namespace dtengine::cli {
namespace {

/// Weaker detections are for scoring, not for looking at.
constexpr double kLeastScoreToShow = 0.5;

struct Inputs {
  std::vector<fs::path> images;
  std::vector<std::string> overrides;
};

/// A word with a '=' is an override, unless there is such a file.
Inputs sort_out(const std::vector<std::string>& words) {
  Inputs inputs;
  for (const std::string& word : words) {
    if (is_folder(word)) {
      for_each_file(word, [&](const fs::path& file) {
        if (is_image_file(file)) inputs.images.push_back(file);
      });
    } else if (word.find('=') != std::string::npos && !file_exists(word)) {
      inputs.overrides.push_back(word);
    } else {
      inputs.images.emplace_back(word);
    }
  }
  if (inputs.images.empty()) throw InputError("no image was given; name files, or folders that have some");
  return inputs;
}

class Report {
 public:
  Report(const PredictArguments& arguments, const ModelCard& card) : arguments_(arguments), card_(card) {}

  void add(const fs::path& path, const Picture& picture, const Predictions& predictions) {
    Json json = {{"image", path.string()}};
    text_ = path.string() + ":";
    if (predictions.logits.defined())
      add_classes(predictions.logits[0].to(at::kCPU, at::kDouble).contiguous(), json);
    if (!predictions.objects.empty()) add_instances(predictions.objects.front(), json);
    std::cout << (arguments_.json ? json_text(json) : text_) << '\n' << std::flush;
    if (!arguments_.drawings.empty()) draw(path, picture, predictions, json);
  }

 private:
  void add_classes(const at::Tensor& logits, Json& json) {
    const auto [scores, labels] = logits.softmax(0).sort(/*stable=*/true, 0, /*descending=*/true);
    for (int64_t i = 0; i < std::min<int64_t>(arguments_.top, logits.numel()); ++i) {
      const std::string name = card_.class_name(labels[i].item<int64_t>());
      json["classes"].push_back({{"name", name}, {"score", scores[i].item<double>()}});
      text_ += fmt::format("  {} {:.4f}", name, scores[i].item<double>());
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
      text_ += fmt::format("\n  {} {:.2f}  [{:.0f}, {:.0f}, {:.0f}, {:.0f}]", name, object.score, left, top,
                           right, bottom);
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
    save_image(new_name(path), image);
  }

  /// Never that of the image itself, nor of an earlier drawing.
  fs::path new_name(const fs::path& image) {
    for (int copy = 1;; ++copy) {
      const fs::path name =
          arguments_.drawings / concat(image.stem().string(), copy > 1 ? concat('-', copy) : "", ".png");
      const bool is_among_images =
          file_exists(name) && fs::equivalent(arguments_.drawings, fs::absolute(image).parent_path());
      if (!is_among_images && drawn_.insert(name).second) return name;
    }
  }

  const PredictArguments& arguments_;
  const ModelCard& card_;
  std::string text_;
  std::set<fs::path> drawn_;
};

}  // namespace

int predict_images(const PredictArguments& arguments) {
  const Inputs inputs = sort_out(arguments.target.overrides);
  Predictor predictor(open_target(arguments.target.path, arguments.target.best), inputs.overrides);
  if (!predictor.has_weights())
    spdlog::warn("the config has no 'weights', so the model is untrained; to use a run, give its folder");
  predictor.fuse();
  const FixedWeights fixed;

  Report report(arguments, predictor.card());
  int status = 0;
  for (const fs::path& path : inputs.images) {
    try {
      const Picture picture = predictor.open(path);
      report.add(path, picture, predictor.predict(picture));
    } catch (const InputError& error) {
      spdlog::error("{}: {}", path.string(), error.what());
      status = kExitBadInput;
    }
  }
  return status;
}

}  // namespace dtengine::cli
