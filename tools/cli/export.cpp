#include <spdlog/spdlog.h>

#include "engine/infer/predictor.h"
#include "engine/model/weights_source.h"
#include "tools/cli/commands.h"

namespace dtengine::cli {

int export_target(const ExportArguments& arguments) {
  check_weights_name(arguments.out);
  const Target target = open_target(arguments.target.path, arguments.target.best);
  Predictor predictor(target, arguments.target.overrides, arguments.target.use());
  export_weights(target, predictor, arguments.out, !arguments.no_fuse);
  spdlog::info("wrote {}", display_path(arguments.out));
  return 0;
}

}  // namespace dtengine::cli
