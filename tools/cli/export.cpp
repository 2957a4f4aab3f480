#include <spdlog/spdlog.h>

#include "dtengine/layers/conv_layer.h"
#include "engine/model/weights_source.h"
#include "engine/train/output_guard.h"
#include "engine/train/predictor.h"
#include "tools/cli/commands.h"

namespace dtengine::cli {
namespace {

void fuse(Predictor& predictor) {
  auto sites = conv_layers(*predictor.network().model.object());
  std::erase_if(sites, [](const auto& site) { return site.second->shape().bias; });
  predictor.fuse();
  std::vector<std::string> gained;
  for (const auto& [name, layer] : sites) {
    if (layer->shape().bias) gained.push_back(name);
  }
  if (gained.empty()) return;
  spdlog::info(
      "{} convolutions had neither a norm nor a bias, and now have a bias, which the model in another "
      "framework will need too: {}",
      gained.size(), join(gained, 3));
}

}  // namespace

int export_weights(const ExportArguments& arguments) {
  const fs::path& out = arguments.out;
  check_weights_name(out);
  const Target target = open_target(arguments.target.path, arguments.target.best);
  Predictor predictor(target, arguments.target.overrides, arguments.target.use());
  guard_inputs(target, predictor.config()).require_free(out, OutputGuard::Kind::kWeights);
  if (!arguments.no_fuse) fuse(predictor);
  write_weights_file(out, predictor.weights());
  spdlog::info("wrote {}", display_path(out));
  return 0;
}

}  // namespace dtengine::cli
