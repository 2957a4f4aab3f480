#include <spdlog/spdlog.h>

#include <map>

#include "engine/data/preview.h"
#include "engine/data/survey.h"
#include "engine/images/drawing.h"
#include "engine/report/console.h"
#include "engine/train/experiment.h"
#include "engine/train/output_guard.h"
#include "engine/train/trial.h"
#include "engine/util/exit_status.h"
#include "engine/util/files.h"
#include "engine/util/unicode.h"
#include "tools/cli/commands.h"

namespace dtengine::cli {
namespace {

constexpr size_t kMostCases = 20;
constexpr size_t kMostClasses = 100;

class Findings {
 public:
  explicit Findings(bool lists_all) : lists_all_(lists_all) {}

  /// How many lines a list of `count` gets, and the line that stands for the rest.
  std::pair<size_t, std::string> cut(size_t count, size_t most) const {
    if (lists_all_ || count <= most) return {count, ""};
    return {most, concat("  and ", count - most, " more, which --all lists\n")};
  }

  void error(const std::string& what, const std::vector<std::string>& cases = {}) {
    add("error", errors_, what, cases);
  }

  /// `what` follows the number of cases, of which there may be none.
  void count(bool is_error, const std::string& where, const std::string& what,
             const std::vector<std::string>& cases) {
    if (!cases.empty())
      add(is_error ? "error" : "warning", is_error ? errors_ : warnings_,
          concat(where, ": ", cases.size(), ' ', what, ':'), cases);
  }

  int finish() const {
    print(concat(text_, '\n', errors_, (errors_ == 1 ? " error, " : " errors, "), warnings_,
                 (warnings_ == 1 ? " warning\n" : " warnings\n")));
    return errors_ > 0 ? kExitBadInput : 0;
  }

 private:
  void add(const char* level, int& total, const std::string& what, const std::vector<std::string>& cases) {
    ++total;
    text_ += concat('\n', level, ": ", without_secrets(what), '\n');
    const auto [shown, rest] = cut(cases.size(), kMostCases);
    for (size_t i = 0; i < shown; ++i) text_ += "  " + printable(cases[i]) + "\n";
    text_ += rest;
  }

  bool lists_all_;
  std::string text_;
  int errors_ = 0;
  int warnings_ = 0;
};

struct CheckedSplit {
  std::string key;
  const SampleSource* source;
  Survey survey;
};

void examine(CheckedSplit& split, const ModelCard& card, const Config& config, int threads,
             Findings& findings) {
  const SampleSource& source = *split.source;
  const auto size = static_cast<double>(source.info().size);
  split.survey = survey_data(source, card.class_names.size(), threads, [&](int64_t done) {
    show_progress(static_cast<double>(done) / size,
                  concat("reading ", split.key, ", ", done, '/', source.info().size));
  });
  hide_progress();

  const std::vector<std::string>& unreadable = split.survey.unreadable;
  const bool are_skipped = std::ssize(unreadable) <= tolerated_bad_samples(source, config.data.skip_bad);
  findings.count(!are_skipped, split.key,
                 are_skipped ? "samples cannot be used, and will be skipped" : "samples cannot be used",
                 unreadable);
  for (const Repair& repair : source.repairs()) findings.count(false, split.key, repair.what, repair.cases);
  std::vector<std::string> empty_classes;
  for (size_t label = 0; label < card.class_names.size(); ++label) {
    if (split.survey.class_counts[label] == 0) empty_classes.push_back(card.class_names[label]);
  }
  findings.count(false, split.key, "classes are empty", empty_classes);
  findings.count(false, split.key, "images are identical to one with another label",
                 conflicting_labels(source, split.survey));
}

void print_counts(const std::vector<CheckedSplit>& splits, const ModelCard& card, const Findings& findings) {
  size_t width = 8;
  for (const std::string& name : card.class_names) width = std::max(width, name.size());
  const auto line = [&](const std::string& title, const auto& cell_of) {
    print(fmt::format("{:<{}}", printable(title), width));
    for (const CheckedSplit& split : splits) print(fmt::format("  {:>10}", cell_of(split)));
    print("\n");
  };
  line(splits.front().source->info().has_objects ? "objects" : "class",
       [](const CheckedSplit& split) { return split.key; });
  const auto [shown, rest] = findings.cut(card.class_names.size(), kMostClasses);
  for (size_t label = 0; label < shown; ++label)
    line(card.class_names[label],
         [&](const CheckedSplit& split) { return split.survey.class_counts[label]; });
  print(rest);
  line("(images)", [](const CheckedSplit& split) { return split.source->info().size; });
  if (splits.front().source->info().has_objects)
    line("(crowds)", [](const CheckedSplit& split) { return split.survey.crowds; });
}

/// What the trial of the model needs to know of the data.
struct DataVerdict {
  bool has_bad_samples = false;
  std::map<std::string, std::string> differing_sizes;  ///< By the split's key.
};

DataVerdict check_data(LoadedConfig loaded, const fs::path& preview, Findings& findings) {
  const int threads = open_device(loaded)->threads();
  const Datasets data = open_datasets(loaded, open_start(loaded, {}));
  if (!data.card) return {};
  std::vector<CheckedSplit> splits;
  for (const CheckedSplit& split :
       {CheckedSplit{"data.train", data.train.get()}, CheckedSplit{"data.val", data.val.get()}}) {
    if (split.source == nullptr || loaded.problems.affect(split.key + ".dataset")) continue;
    examine(splits.emplace_back(split), *data.card, loaded.config, threads, findings);
  }
  if (splits.empty()) return {};
  print_counts(splits, *data.card, findings);
  if (splits.size() == 2) {
    findings.count(false, "data.val", "images are identical to one in data.train",
                   shared_images(*data.train, splits[0].survey, *data.val, splits[1].survey));
  }
  try {
    if (!preview.empty()) {
      OutputGuard guard = guard_inputs({}, loaded.config);
      for (const CheckedSplit& split : splits) guard.protect(*split.source);
      guard.require_free(preview, OutputGuard::Kind::kDrawing);
      save_image(preview,
                 preview_sheet(*splits.front().source, data.card->class_names, Rng(loaded.config.seed)));
    }
  } catch (const InputError& error) {
    findings.error(concat("--preview: ", error.what()));
  }
  DataVerdict verdict;
  for (const CheckedSplit& split : splits) {
    verdict.has_bad_samples = verdict.has_bad_samples || !split.survey.unreadable.empty();
    if (const auto sizes = differing_sizes(*split.source, split.survey))
      verdict.differing_sizes[split.key] = *sizes;
  }
  return verdict;
}

void check_model(const Experiment& experiment, const DataVerdict& verdict, Findings& findings) {
  const Config& config = experiment.config();
  for (const auto& [key, sizes] : verdict.differing_sizes) {
    const int64_t together =
        key == "data.val" ? experiment.eval_batch_size() : config.data.batch_size / config.train.accumulate;
    if (together > 1 && !experiment.network().traits.size_divisor)
      findings.error(concat(key, ": images in a batch must have one size, but ", sizes,
                            "; end the transforms with a resize or a crop"));
  }
  try_first_step(experiment);
}

}  // namespace

int check(const CheckArguments& arguments) {
  if (!arguments.preview.empty()) check_image_name(arguments.preview);
  LoadedConfig loaded = load_config(ConfigSource::from_file(arguments.config.path),
                                    arguments.config.overrides, Purpose::kTraining);
  spdlog::set_level(spdlog::level::err);  // The findings say it all, and in full.
  Findings findings(arguments.all);
  const DataVerdict verdict = check_data(loaded, arguments.preview, findings);
  if (verdict.has_bad_samples) loaded.config.data.skip_bad = 1;  // Or the trial would report them again.
  try {
    const Job alone;
    const Experiment experiment(alone, std::move(loaded));
    check_model(experiment, verdict, findings);
  } catch (const Error& error) {
    findings.error(error.what());
  }
  return findings.finish();
}

}  // namespace dtengine::cli
