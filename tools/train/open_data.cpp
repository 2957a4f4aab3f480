#include "tools/train/open_data.h"

#include "dtengine/io/yaml.h"
#include "engine/config/compose.h"
#include "engine/data/division.h"
#include "engine/experiment/annotation_choice.h"
#include "engine/experiment/config_draft.h"

namespace dtengine {
namespace {

/// Lets data that is open already be divided as the run will divide it.
class OpenDataset : public Dataset {
 public:
  explicit OpenDataset(const SampleSource& source) : source_(source) {}

  DatasetInfo info() const override { return source_.info(); }
  SampleFacts facts(int64_t index) const override { return source_.facts(index); }
  StoredSample read(int64_t index) const override { return source_.stored(index); }
  std::string name_of(int64_t index) const override { return source_.name_of(index); }
  SampleOrigin origin(int64_t index) const override { return source_.origin(index); }

 private:
  const SampleSource& source_;
};

/// Nothing for a task that reads the annotations as they are.
std::optional<AnnotationForm> annotation_form_of(const std::string& task_flag, const Registry& registry) {
  Problems problems;
  Component<Task> task;
  task.read(Value::string(task_flag == "instance_segmentation" ? "detection" : task_flag),
            {.problems = problems, .registry = registry});
  return problems.count() == 0 ? task.build({}).call(&Task::traits).annotation_form : std::nullopt;
}

}  // namespace

OpenData open_to_measure(const Value& dataset, const std::vector<std::string>& overrides,
                         const std::string& key) {
  Value tree = Value::map();
  merge_at(tree, kTrainDataset, dataset);
  ConfigSource source;
  source.tree = parse_yaml(yaml_text(tree), {.source = "the data"}, source.problems);
  ConfigDraft draft = read_config(std::move(source), overrides);
  Problems problems;
  for (std::string& message : draft.problems.take(kTrainDataset)) problems.add(std::move(message));
  problems.throw_if_any();
  draft.config.data.train.transforms.clear();
  try {
    return {.source = std::make_unique<SampleSource>(draft.config.data, Split::kTraining),
            .division = draft.config.data.train.dataset.shared().division};
  } catch (const InputError& error) {
    throw InputError(concat(error.what(),
                            "\nAn option of the data set follows the folder on the command line, as ", key,
                            ".OPTION=VALUE"));
  }
}

DataFacts measure_training(OpenData& data, std::optional<double> held_out, const std::string& task,
                           const Value& given, const Registry& registry) {
  SampleSource& source = *data.source;
  std::vector<int64_t> trained;
  if (held_out) {
    data.division.val_share = held_out;
    trained = samples_in_part(OpenDataset(source), data.division, Part::kTraining);
  }
  const std::optional<AnnotationForm> form = annotation_form_of(task, registry);
  if (form && needs_conversion(source.info(), *form)) {
    const Value* background = find_key(given, kBackgroundClassKey);
    source.convert(*form, background != nullptr && background->is_scalar()
                              ? background->text
                              : usual_background_class(source, *form));
  }
  if (held_out) source.keep_only(trained);
  return measure_data(source);
}

}  // namespace dtengine
