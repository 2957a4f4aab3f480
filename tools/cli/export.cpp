#include <spdlog/spdlog.h>

#include "dtengine/layers/conv_layer.h"
#include "engine/datasets/image_paths.h"
#include "engine/model/weights_source.h"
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
  spdlog::warn(
      "{} convolutions had neither a norm nor a bias, and now have a bias, which the model in another "
      "framework will need too: {}",
      gained.size(), join(gained, 3));
}

}  // namespace

int export_weights(const ExportArguments& arguments) {
  const fs::path& out = arguments.out;
  check_weights_name(out);
  const fs::path& source = arguments.target.path;
  const RunFolder run(source);
  for (const fs::path& own : {source, run.final_weights(), run.best_weights()}) {
    if (file_exists(out) && file_exists(own) && fs::equivalent(out, own))
      throw InputError(display_path(out) +
                       " is the target's own file, which would be lost; choose another name");
  }

  Predictor predictor(open_target(source, arguments.target.best), arguments.target.overrides);
  if (!predictor.has_weights())
    spdlog::warn("the config has no 'weights', so the model is untrained; to export a run, give its folder");
  if (!arguments.no_fuse) fuse(predictor);
  write_weights_file(out, predictor.weights());
  spdlog::info("wrote {}", display_path(out));
  return 0;
}

}  // namespace dtengine::cli
