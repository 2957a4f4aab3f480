#include "engine/infer/image_files.h"

#include <spdlog/spdlog.h>

#include "dtengine/tuning.h"
#include "engine/experiment/output_guard.h"
#include "engine/images/drawing.h"
#include "engine/infer/embeddings.h"
#include "engine/infer/prediction_inputs.h"
#include "engine/infer/predictor.h"

namespace dtengine {

bool predict_files(const Target& target, const PredictionPlan& plan,
                   const std::function<void(const fs::path&, const Answer&)>& show) {
  const auto inputs = PredictionInputs::from(plan.words, {plan.drawings, plan.class_maps});
  Predictor predictor(target, inputs.overrides, plan.use, plan.options.min_score);
  OutputGuard guard = guard_inputs(target, predictor.config());
  guard.protect(inputs.images);
  const auto free_names_in = [&](const fs::path& folder) {
    std::vector<fs::path> names = folder.empty() ? std::vector<fs::path>() : inputs.mirrored_in(folder);
    for (const fs::path& name : names) guard.require_free(name, OutputGuard::Kind::kDrawing);
    return names;
  };
  const std::vector<fs::path> drawings = free_names_in(plan.drawings);
  const std::vector<fs::path> class_maps = free_names_in(plan.class_maps);
  if (!drawings.empty() && !class_maps.empty() &&
      fs::weakly_canonical(drawings[0]) == fs::weakly_canonical(class_maps[0]))
    throw InputError("--draw and --masks would write the same files; give each its own folder");
  const bool embeds = !plan.embeddings.empty();
  if (embeds) {
    predictor.require_embeddings();
    if (lower_case(plan.embeddings.extension().string()) != ".npy")
      throw InputError("--embeddings " + display_path(plan.embeddings) + ": end the name with .npy");
    guard.require_free(plan.embeddings, OutputGuard::Kind::kEmbeddings);
  }
  AnswerOptions options = plan.options;
  options.best_threshold = predictor.card().best_threshold;
  predictor.fuse();
  const FixedWeights fixed;

  Embeddings embeddings;
  bool read_all = true;
  for (size_t i = 0; i < inputs.images.size(); ++i) {
    Answer answer;
    try {
      const Picture picture = predictor.open(inputs.images[i]);
      answer = predictor.answer(picture, options);
      if (embeds) embeddings.add(predictor.embedding(picture));
      show(inputs.images[i], answer);
      if (!drawings.empty()) {
        Image image = picture.decode();
        draw(image, answer.drawing, predictor.card().class_names);
        save_image(drawings[i], image);
      }
    } catch (const InputError& error) {
      spdlog::error("{}: {}", inputs.images[i].string(), error.what());
      read_all = false;
      continue;
    }
    if (class_maps.empty()) continue;
    if (!answer.drawing.class_map.is_defined())
      throw InputError(concat("--masks: ", predictor.task().plugin.label(),
                              " gives no class for each pixel; remove the flag"));
    save_class_map(class_maps[i], answer.drawing.class_map, std::ssize(predictor.card().class_names));
  }
  if (embeds) embeddings.write(plan.embeddings);
  return read_all;
}

}  // namespace dtengine
