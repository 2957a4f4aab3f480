#include "engine/infer/image_files.h"

#include <spdlog/spdlog.h>

#include "dtengine/tuning.h"
#include "engine/drawing/drawing.h"
#include "engine/experiment/output_guard.h"
#include "engine/infer/embeddings.h"
#include "engine/infer/flag_effects.h"
#include "engine/infer/image_stream.h"
#include "engine/infer/load_predictor.h"
#include "engine/infer/prediction.h"
#include "engine/infer/prediction_inputs.h"
#include "engine/infer/predictor.h"
#include "engine/util/memory_limit.h"
#include "engine/util/signals.h"

namespace dtengine {
namespace {

/// Explains the exception being handled, which one image has caused.
std::string image_failure() {
  const std::string message = current_exception_message();
  // Plugins and LibTorch pass an allocator's failure on as text.
  const bool lacks_memory =
      std::ranges::any_of(std::array{"out of memory", "allocate memory", "bad_alloc"},
                          [&](const char* sign) { return message.find(sign) != std::string::npos; });
  return lacks_memory ? "the image is too large for the memory; add --size to shrink it, or for a "
                        "detector or a segmenter --tile auto"
                      : message;
}

class FilePredictor {
 public:
  FilePredictor(const Target& target, const PredictionPlan& plan)
      : plan_(plan),
        inputs_(PredictionInputs::from(plan.words, {plan.drawings, plan.class_maps}, plan.labels.folder)),
        predictor_(
            load_predictor(target, inputs_.overrides,
                           {.required_weights = embeds() && plan.required_weights == RequiredWeights::kAll
                                                    ? RequiredWeights::kAllButClassifier
                                                    : plan.required_weights,
                            .min_score = plan.options.min_score,
                            .input_sides = plan.input_sides,
                            .computes_batches = true})),
        options_(with_thresholds(plan.options, predictor_.experiment().metadata())),
        has_answers_(plan.required_weights == RequiredWeights::kNone ||
                     predictor_.experiment().network().untrained.empty()) {
    if (embeds()) predictor_.require_embeddings();
    if (!has_answers_) require_only_embeddings();
    predictor_.fuse();
    require_effect(predictor_, plan.given_flags);
    choose_outputs(target);
    if (const Tiler* tiler = predictor_.tiler()) spdlog::info("{}", tiler->description());
  }

  bool run(const AnswerPrinter& printer) {
    if (!predictor_.experiment().device().is_gpu()) limit_memory_to_what_is_free();
    printer.start(answer_columns(has_answers_ ? predictor_.experiment().task().traits : TaskTraits()));
    ImageStream stream(predictor_, inputs_.images);
    std::optional<FixedWeights> fixed;
    for (std::optional<ImageStream::Group> group; stop_signal() == 0 && (group = stream.next());) {
      // Keeping the layers' rearranged weights takes time and memory, which a single batch does not repay.
      if (!fixed && (group->images.size() < inputs_.images.size() || predictor_.tiler() != nullptr))
        fixed.emplace();
      answer(std::move(*group), printer);
    }
    if (done_ < inputs_.images.size()) return false;
    if (labels_) labels_->commit();
    if (embeds()) embeddings_.write(plan_.embeddings);
    return !has_failed_;
  }

 private:
  bool embeds() const { return !plan_.embeddings.empty(); }

  void require_only_embeddings() const {
    if (!plan_.given_flags.empty() || !plan_.drawings.empty() || !plan_.class_maps.empty() ||
        !plan_.labels.folder.empty()) {
      throw InputError(
          predictor_.experiment().network().untrained +
          ". The model gives embeddings but no classes; remove --top, --min-score, --logits, --draw, "
          "--masks and --labels");
    }
    spdlog::info("the weights have no classifier that fits, so only the names of the images are printed");
  }

  void choose_outputs(const Target& target) {
    OutputGuard guard = guard_inputs(target, predictor_.experiment().config());
    guard.protect(inputs_.images);
    const auto free_names_in = [&](const fs::path& folder) {
      std::vector<fs::path> names = folder.empty() ? std::vector<fs::path>() : inputs_.mirrored_in(folder);
      for (const fs::path& name : names) guard.require_free(name, OutputGuard::Kind::kDrawing);
      return names;
    };
    drawings_ = free_names_in(plan_.drawings);
    class_maps_ = free_names_in(plan_.class_maps);
    if (!drawings_.empty() && !class_maps_.empty() &&
        fs::weakly_canonical(fs::absolute(drawings_[0])) ==
            fs::weakly_canonical(fs::absolute(class_maps_[0])))
      throw InputError("--draw and --masks would write the same files; give each its own folder");
    if (!plan_.labels.folder.empty()) {
      require_outside_labels(plan_.labels, {plan_.drawings, plan_.class_maps, plan_.embeddings});
      labels_.emplace(plan_.labels, predictor_, inputs_.images, guard);
    }
    if (!embeds()) return;
    if (lower_case(plan_.embeddings.extension().string()) != ".npy")
      throw InputError("--embeddings " + display_path(plan_.embeddings) + ": end the name with .npy");
    guard.require_free(plan_.embeddings, OutputGuard::Kind::kEmbeddings);
  }

  void log_failure(size_t index) {
    spdlog::error("{}: {}", inputs_.images[index].string(), image_failure());
    has_failed_ = true;
    ++done_;
  }

  void answer(ImageStream::Group group, const AnswerPrinter& printer) {
    std::vector<ImageResult> results;
    try {
      if (group.error) std::rethrow_exception(group.error);
      results = predictor_.results(
          group.images,
          {.answers = has_answers_ ? std::optional(options_) : std::nullopt, .embeddings = embeds()});
    } catch (const std::exception&) {
      if (group.images.size() <= 1) return log_failure(group.first);
    }
    for (size_t i = 0; i < results.size(); ++i)
      deliver(group.first + i, group.images[i].picture, results[i], printer);
    if (!results.empty() || group.images.size() == 1) return;
    // One image may be at fault, or the batch may need too much memory.
    for (size_t i = 0; i < group.images.size(); ++i) {
      ImageStream::Group alone{.first = group.first + i};
      alone.images.push_back(predictor_.prepare(std::move(group.images[i].picture)));
      answer(std::move(alone), printer);
    }
  }

  void deliver(size_t index, const Picture& picture, const ImageResult& result,
               const AnswerPrinter& printer) {
    try {
      save_pictures(index, picture, result.answer.drawing);
    } catch (const std::bad_alloc&) {
      return log_failure(index);
    }
    if (embeds()) embeddings_.add(result.embedding);
    if (labels_) labels_->add(index, picture.size(), result.answer.annotations.value_or(Annotations()));
    printer.show(inputs_.images[index], picture.size(), result.answer);
    ++done_;
  }

  /// A file that cannot be written ends the command, since the next one would fail too.
  void save_pictures(size_t index, const Picture& picture, const Drawing& drawing) const {
    const std::vector<std::string>& class_names = predictor_.experiment().metadata().class_names;
    if (!class_maps_.empty()) {
      if (!drawing.class_map.is_defined())
        throw InputError(concat("--masks: ", predictor_.experiment().task().plugin.label(),
                                " gives no class for each pixel; remove the flag"));
      save_class_map(class_maps_[index], drawing.class_map, std::ssize(class_names));
    }
    if (drawings_.empty()) return;
    Image image = picture.decode();
    draw(image, drawing, class_names);
    save_image(drawings_[index], image);
  }

  const PredictionPlan& plan_;
  PredictionInputs inputs_;
  Predictor predictor_;
  AnswerOptions options_;
  bool has_answers_;  ///< False for weights without a classifier, which give only embeddings.
  std::vector<fs::path> drawings_;
  std::vector<fs::path> class_maps_;
  std::optional<PredictedLabels> labels_;
  Embeddings embeddings_;
  size_t done_ = 0;  ///< The number of images that have an answer or an error.
  bool has_failed_ = false;
};

}  // namespace

bool predict_files(Target target, const PredictionPlan& plan, const AnswerPrinter& printer) {
  FilePredictor predictor(target, plan);
  target.weights.reset();  // The model has its own copy.
  return predictor.run(printer);
}

}  // namespace dtengine
