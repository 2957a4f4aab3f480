#pragma once

#include <memory>
#include <optional>

#include "engine/data/sample_source.h"
#include "engine/experiment/start.h"

namespace dtengine {

struct Datasets {
  std::unique_ptr<SampleSource> train;
  std::unique_ptr<SampleSource> val;
  /// Unless nothing says what the classes are.
  std::optional<ModelCard> card;
};

/// Those that the config's purpose needs, under the model's classes. It derives the preprocessing that the
/// config leaves open, and adds what is wrong to the config's problems.
Datasets open_datasets(LoadedConfig& loaded, const Start& start);

/// That the files are there, and that validation is held out. It asks the file system about every sample, so
/// one rank does it for all.
void check_files(LoadedConfig& loaded, const Datasets& data);

}  // namespace dtengine
