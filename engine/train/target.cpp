#include "engine/train/target.h"

#include "engine/report/run_folder.h"

namespace dtengine {
namespace {

TrainedWeights weights_in(const TensorFile& file, const fs::path& path) {
  try {
    return TrainedWeights::from_file(file);
  } catch (...) {
    rethrow_with_context(display_path(path));
  }
}

TrainedWeights weights_of_run(const RunFolder& folder, bool best) {
  const fs::path file = best ? folder.best_weights() : folder.final_weights();
  if (fs::exists(file)) return weights_in(read_safetensors(file), file);
  if (best)
    throw InputError(display_path(folder.path()) +
                     " has no best weights, as it has not been evaluated; leave out --best");
  const auto checkpoint = CheckpointStore(folder.checkpoints()).load_newest();
  if (!checkpoint)
    throw InputError(display_path(folder.path()) + " has no weights yet; wait for its first checkpoint");
  return weights_in(checkpoint->content, checkpoint->path);
}

}  // namespace

Target open_target(const fs::path& path, bool best) {
  std::error_code ignored;
  if (fs::is_directory(path, ignored)) {
    const RunFolder folder(path);
    if (!fs::exists(folder.config())) {
      throw InputError(display_path(path) +
                       " is not a run's folder: it has no config.yaml; give one such as runs/NAME");
    }
    return {.config = ConfigSource::from_file(folder.config()), .weights = weights_of_run(folder, best)};
  }
  if (best) throw InputError("--best needs a run's folder, and " + display_path(path) + " is not a folder");
  if (path.extension() != ".safetensors") return {.config = ConfigSource::from_file(path)};

  TrainedWeights weights = weights_in(read_safetensors(path), path);
  return {.config = ConfigSource::from_text(weights.config, path), .weights = std::move(weights)};
}

}  // namespace dtengine
