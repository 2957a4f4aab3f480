#include "dtengine/error.h"
#include "dtengine/io/yaml.h"
#include "dtengine/text.h"
#include "engine/experiment/config_draft.h"
#include "engine/experiment/output_guard.h"
#include "engine/report/page.h"
#include "engine/report/results.h"
#include "engine/runlog/console.h"
#include "tools/cli/commands.h"

namespace dtengine::cli {
namespace {

struct ReportArguments {
  std::vector<std::filesystem::path> runs;
  std::filesystem::path out;
  bool no_images = false;
  bool json = false;
};

void collect_free_keys(const Value& resolved, const std::string& key, FreeKeys& found) {
  if (resolved.operational) found.insert(key);
  for (size_t i = 0; i < resolved.children.size(); ++i) {
    const Value& child = resolved.children[i];
    collect_free_keys(child, child_key(key, resolved.is_map() ? child.key : std::to_string(i)), found);
  }
}

/// A stored config does not say which of its keys are free, but their declarations do.
FreeKeys free_keys_of(const std::vector<RunFolder>& runs) {
  FreeKeys found;
  if (runs.size() < 2) return found;
  const Registry registry = load_registry({});
  for (const RunFolder& run : runs) {
    if (fs::is_regular_file(run.config()))
      collect_free_keys(resolve_again(read_config_text(run.config()), run.path(), registry), "", found);
  }
  return found;
}

int report(const ReportArguments& arguments) {
  const std::vector<RunFolder> runs(arguments.runs.begin(), arguments.runs.end());
  const FreeKeys free_keys = free_keys_of(runs);
  if (arguments.json) print(json_text(results_json(read_runs(runs, free_keys))) + '\n');
  if (arguments.json && arguments.out.empty()) return 0;
  fs::path out = arguments.out;
  if (out.empty()) out = runs.size() == 1 ? runs.front().report() : "comparison.html";
  if (const std::string ending = lower_case(out.extension().string()); ending != ".html" && ending != ".htm")
    throw InputError("--out " + display_path(out) + ": end the name with .html");
  const bool is_runs_own_report =
      runs.size() == 1 && out.filename() == runs.front().report().filename() &&
      File::identity(fs::absolute(out).parent_path()) == File::identity(runs.front().path());
  if (!is_runs_own_report) OutputGuard().require_free(out, OutputGuard::Kind::kPage);
  const std::string page =
      page_of_folders(runs, arguments.no_images ? Pictures::kLeftOut : Pictures::kShown, free_keys);
  make_folder(fs::absolute(out).parent_path());
  write_atomically(out, page);
  if (!arguments.json) print(concat("wrote ", display_path(out), '\n'));
  return 0;
}

}  // namespace

void add_report(CommandList& commands) {
  auto [command, arguments] = commands.add(
      "report", "Write an HTML report on a finished or running run, or one that compares several runs",
      report);
  command.footer(examples({"report runs/my", "report runs/my runs/slower --out rates.html"}));
  command.add_option("runs", arguments.runs, "Folders of the runs to report on")
      ->required()
      ->type_name("DIR");
  command
      .add_option("--out", arguments.out,
                  "Path of the HTML file to write; by default, report.html in the run's folder, or "
                  "comparison.html for several runs")
      ->type_name("FILE");
  command.add_flag("--json", arguments.json,
                   "Print the runs' scores and differing config keys as JSON, and write a report only if "
                   "--out is given");
  command.add_flag("--no-images", arguments.no_images, "Leave the data set's images out of the report");
}

}  // namespace dtengine::cli
