#include <iostream>

#include "dtengine/error.h"
#include "dtengine/text.h"
#include "engine/page/page.h"
#include "tools/cli/commands.h"

namespace dtengine::cli {

int report(const ReportArguments& arguments) {
  const std::vector<RunFolder> runs(arguments.runs.begin(), arguments.runs.end());
  fs::path out = arguments.out;
  if (out.empty()) out = runs.size() == 1 ? runs.front().report() : "comparison.html";
  if (const std::string ending = lower_case(out.extension().string()); ending != ".html" && ending != ".htm")
    throw InputError("--out " + display_path(out) + ": end the name with .html");
  write_page(runs, out);
  std::cout << "wrote " << display_path(out) << '\n';
  return 0;
}

}  // namespace dtengine::cli
