#include "engine/report/page.h"

#include <algorithm>

#include "dtengine/error.h"
#include "dtengine/text.h"
#include "engine/report/sections.h"
#include "engine/report/style.h"

namespace dtengine {
namespace {

constexpr std::string_view kPageStart = R"(<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; img-src data:; style-src 'unsafe-inline'">
<link rel="icon" href="data:,">
)";

Html section(const std::string& title, const Html& content) {
  return content.empty() ? Html() : tag("section", tag("h2", title) + content) + "\n";
}

/// With several runs, each one's part is folded away under its name.
Html for_each_run(const Runs& runs, Html (*part)(const RunRecord&)) {
  if (runs.size() == 1) return part(runs.front());
  Html all;
  for (const RunRecord& run : runs) {
    if (const Html own = part(run); !own.empty()) all += tag("details", tag("summary", run.name) + own);
  }
  return all;
}

Html page_of(const Runs& runs, const PageOpening& opening) {
  std::vector<std::string> names;
  for (const RunRecord& run : runs) names.push_back(run.name);
  const std::string title = opening.title.empty() ? join(names, 4) : opening.title;
  return Html::trusted(kPageStart) + tag("title", title + " - dtengine") +
         tag("style", Html::trusted(kStyleSheet)) +
         tag("main", tag("h1", title) + opening.content + summary_section(runs) +
                         section("Over folds and seeds", spreads_section(runs)) +
                         section("Where the configs differ", differences_section(runs)) +
                         section("Curves", curves_section(runs)) +
                         section("Confidence threshold", for_each_run(runs, confidence_section)) +
                         section("Precision and recall", for_each_run(runs, recall_section)) +
                         section("Classes", for_each_run(runs, classes_section)) +
                         section("Worst predictions", for_each_run(runs, gallery_section)) +
                         section("Likely label errors", label_errors_section(runs)) +
                         section("Training samples", for_each_run(runs, training_samples_section)) +
                         section("Where the time went", time_section(runs)) +
                         section("Versions and config", for_each_run(runs, settings_section))) +
         Html::trusted("</html>\n");
}

}  // namespace

std::string page_text(Runs runs, Pictures pictures, const PageOpening& opening) try {
  for (RunRecord& run : runs) {
    if (pictures == Pictures::kShown) continue;
    run.training_samples.erase("picture");
    if (!run.mistakes.contains("worst")) continue;
    for (Json& sample : run.mistakes["worst"]) sample.erase("picture");
  }
  return page_of(runs, opening).markup();
} catch (const Json::exception& error) {
  throw_changed_json(error);
}

std::string page_of_folders(const std::vector<RunFolder>& folders, Pictures pictures,
                            const FreeKeys& free_keys) try {
  return page_text(read_runs(folders, free_keys), pictures);
} catch (const Json::exception& error) {
  throw_changed_json(error);
}

}  // namespace dtengine
