#include "dtengine/error.h"
#include "dtengine/text.h"
#include "engine/experiment/output_guard.h"
#include "engine/report/page.h"
#include "engine/report/results.h"
#include "engine/runlog/console.h"
#include "tools/cli/commands.h"

namespace dtengine::cli {

int report(const ReportArguments& arguments) {
  const std::vector<RunFolder> runs(arguments.runs.begin(), arguments.runs.end());
  if (arguments.json) print(json_text(results_json(read_runs(runs))) + '\n');
  if (arguments.json && arguments.out.empty()) return 0;
  fs::path out = arguments.out;
  if (out.empty()) out = runs.size() == 1 ? runs.front().report() : "comparison.html";
  if (const std::string ending = lower_case(out.extension().string()); ending != ".html" && ending != ".htm")
    throw InputError("--out " + display_path(out) + ": end the name with .html");
  const bool is_runs_own_report =
      runs.size() == 1 && out.filename() == runs.front().report().filename() &&
      File::identity(fs::absolute(out).parent_path()) == File::identity(runs.front().path());
  if (!is_runs_own_report) OutputGuard().require_free(out, OutputGuard::Kind::kPage);
  write_page(runs, out, arguments.no_images ? Pictures::kLeftOut : Pictures::kShown);
  if (!arguments.json) print(concat("wrote ", display_path(out), '\n'));
  return 0;
}

}  // namespace dtengine::cli
