#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string_view>

#include "dtengine/drawing.h"
#include "dtengine/error.h"
#include "dtengine/model.h"
#include "dtengine/text.h"

#pragma GCC visibility push(default)
namespace dtengine {

class TileGrid;
class TileMerger;

struct TaskContext {
  std::vector<std::string> class_names;
  int64_t num_classes = 0;  ///< The model's number of classes, which may exceed the names.
  std::string model;        ///< How messages name the model.
  ModelTraits model_traits;
  bool model_gives_logits = false;  ///< Whether the model is a `Classifier`.

  std::string class_name(int64_t label) const { return class_name_of(label, class_names); }
};

/// The members of `AnswerOptions` that a user sets with `--top`, `--min-score` and `--logits`.
enum class AnswerFlag : uint8_t { kTop, kMinScore, kLogits };

/// The two forms of annotations that the engine can turn into each other.
enum class AnnotationForm : uint8_t { kObjects, kPixelClasses };

struct TaskTraits {
  std::string default_loss;  ///< Empty if the task's models have losses of their own.
  std::string default_metric;
  /// The data set and the model that `check-plugin` trains, in YAML. The data set must have the options
  /// `size` and `length`.
  std::string trial_dataset;
  std::string trial_model;
  std::string worst_legend;                 ///< A sentence above the report's worst samples.
  std::vector<std::string> ignored_fields;  ///< Fields that the engine leaves out of batches.
  /// The CSV columns of `Answer::json`, which follow `image`. A column that every answer has may be left out
  /// at the end. Without any, `predict --csv` prints its rows only after the last image.
  std::vector<std::string> answer_columns;
  /// The CSV columns of `saved_entries`, for a task that overrides that member.
  std::vector<std::string> saved_columns;
  /// `predict` refuses these flags. It also refuses a flag that changes nothing in a trial answer, but a
  /// trial in which a detector finds no object proves nothing.
  std::vector<AnswerFlag> unused_flags;
  /// The name of a scalar from `statistics` that the progress bar shows beside the loss, or empty.
  std::string progress_statistic;
  /// The `problem_type` in a config.json of the Hugging Face Hub that chooses this task, or empty.
  std::string hub_problem_type;
  /// The form that the task reads. If the data has only the other form, the engine converts it: outlines are
  /// filled into a class map, and each connected region of a class map becomes an object.
  std::optional<AnnotationForm> annotation_form;
};

/// The flags of `predict`.
struct AnswerOptions {
  int top = 5;
  std::optional<double> min_score;
  bool with_logits = false;
  std::optional<double> best_threshold;  ///< The confidence threshold that is stored in the weights file.
  bool json_has_weak = true;  ///< Whether `json` lists results below the threshold if `min_score` is unset.
  std::vector<double> class_thresholds;  ///< The stored threshold of each class, by label, or empty.
  bool json_has_indices = false;         ///< Whether `json` gives each class's `index` beside its name.

  /// The lowest score at which the class counts as found: `min_score`, else a stored threshold, else 0.5.
  double threshold(int64_t label) const {
    const bool has_own = label >= 0 && label < std::ssize(class_thresholds);
    return min_score.value_or(has_own ? class_thresholds[label] : best_threshold.value_or(0.5));
  }
};

/// What `predict` says of one image.
struct Answer {
  Value json = Value::map();
  std::string text;                  ///< Text that is printed after the image's name.
  std::vector<std::string> details;  ///< Lines that are printed below the image's name.
  Drawing drawing;
  /// The results that pass the threshold, as a data set would give them for the image. `predict --labels`
  /// writes them, and refuses a task that gives none.
  std::optional<Annotations> annotations;
};

/// How the model did on one validation image.
struct Review {
  double badness = 0;  ///< The report shows the images with the highest badness, and none with 0.
  Drawing drawing;
  Value facts = Value::map();  ///< More keys for the image's entry in mistakes.json.
  /// The true and the predicted label, for a confusion matrix.
  std::optional<std::pair<int64_t, int64_t>> confusion;
  /// The probability of the given label, where the model disagrees with it. The images with the lowest are
  /// listed as likely label errors.
  std::optional<double> label_score;
  /// For a review that depends on the confidence threshold: gives the review at another one. The engine calls
  /// it with the score `kBestThreshold`, which is known only after the last image. Until then it keeps the
  /// function of every image, so the function must own what it needs, and that must be little.
  std::function<Review(double threshold)> at_threshold;
};

/// How a data set refers to one of its images, and to classes.
struct SourceNames {
  std::string image;
  SourceId image_id;
  std::function<std::optional<SourceId>(int64_t label)> class_id;
  bool is_for_csv = false;       ///< Whether people will read the entries, so that names are better than ids.
  AnswerOptions answer_options;  ///< The defaults of `predict` for these weights, with their thresholds.
};

/// An output of an end-to-end export. The engine takes it from the model's input back to the image's own
/// pixels, as its `geometry` says, and removes the batch's dimension.
struct ExportedOutput {
  enum class Geometry : uint8_t {
    kNone,    ///< [N, ...], which do not depend on places in the image.
    kPoints,  ///< [N, P, D], in which each point starts with its x and y.
    /// [N, classes, H, W] at the input's size. The output is [H, W] at the image's size, with the best class
    /// of the bilinear logits, or -1 for a pixel that the transforms cut off.
    kClassLogits,
  };

  std::string name;
  at::Tensor values;
  Geometry geometry = Geometry::kNone;
};

/// A task says what a model's outputs mean. It keeps no state. The parameter `image` is a position in the
/// batch.
class Task {
 public:
  using Interface = Task;
  using Context = TaskContext;
  using SharedOptions = NoOptions;
  static constexpr std::string_view kKind = "task";

  explicit Task(TaskContext context) : context_(std::move(context)) {}
  virtual ~Task() = default;

  virtual TaskTraits traits() const = 0;

  /// A config that names no task gets the task that fits best. `data` is null for a command that has no data.
  enum class Fit : uint8_t { kNone, kFallback, kByData, kByModel };
  virtual Fit fit(const DatasetInfo* /*data*/) const { return Fit::kNone; }
  /// Throws InputError if the data does not suit the task.
  virtual void check(const DatasetInfo& data) const = 0;

  /// Scalars to log in training, each a mean over the batch, on the device.
  virtual NamedTensors statistics(const Predictions& /*predictions*/, const Batch& /*batch*/) const {
    return {};
  }
  /// The loss of knowledge distillation: the student's distance from the teacher, as a mean over images.
  virtual at::Tensor distillation(const Predictions& /*student*/, const Predictions& /*teacher*/,
                                  const Batch& /*batch*/, double /*temperature*/) const {
    throw InputError("this task has no loss for distillation; remove 'distill'");
  }

  /// The result becomes `predictions.decoded[image]`, which metrics and the members below can use.
  virtual Fields decode(const Predictions& /*predictions*/, const Batch& /*batch*/, int64_t /*image*/) const {
    return {};
  }
  /// The engine calls this member, which by default calls `decode` for each image. A task can override it
  /// instead, to copy a whole batch's results from a GPU with one wait.
  virtual std::vector<Fields> decode_batch(const Predictions& predictions, const Batch& batch) const;
  virtual Answer answer(const Predictions& predictions, int64_t image,
                        const AnswerOptions& options) const = 0;
  virtual Review review(const Predictions& predictions, const Batch& batch, int64_t image) const = 0;
  /// The image's entries for `eval --save-predictions`. By default there is one, with the image's name and
  /// its answer.
  virtual std::vector<Value> saved_entries(const Predictions& predictions, const Batch& batch, int64_t image,
                                           const SourceNames& names) const;

  /// A merger for the tiles of one large image; see dtengine/tiles.h. The default is null, for a task that
  /// cannot merge tiles, and the engine then refuses `--tile`.
  virtual std::unique_ptr<TileMerger> tile_merger(const TileGrid& grid) const;

  /// The outputs of `export --end-to-end`, besides the model's instances, which the engine adds. The member
  /// is traced as the model is, so it may use ATen's operators, and may not read a tensor's values. The
  /// predictions have no padding. By default there is nothing, and the engine then refuses that flag.
  virtual std::optional<std::vector<ExportedOutput>> exported_outputs(
      const Predictions& /*predictions*/) const {
    return std::nullopt;
  }
  /// The way back, for `eval` and `predict` of such a file: from those outputs for one image, predictions for
  /// a batch of one, which are not decoded again. By default, each output becomes a field of `decoded`.
  virtual Predictions predictions_from(const NamedTensors& exported) const;

 protected:
  const TaskContext& context() const { return context_; }

 private:
  TaskContext context_;
};

}  // namespace dtengine
#pragma GCC visibility pop
