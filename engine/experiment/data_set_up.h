#pragma once

#include <array>
#include <memory>
#include <optional>

#include "engine/data/sample_source.h"
#include "engine/experiment/start.h"

namespace dtengine {

/// The options that validation takes from a training data set of its kind, where it leaves them open.
inline constexpr std::array kOptionsOfBothSplits = {"classes", "class_names", "encoding", "plain_class_file",
                                                    "numbers_are_names"};

struct Datasets {
  std::unique_ptr<SampleSource> train;
  std::unique_ptr<SampleSource> val;
  /// Unless nothing says what the classes are.
  std::optional<ModelCard> card;
};

/// Whether the config neither has validation data nor turns validation off with a null.
bool leaves_validation_open(const LoadedConfig& loaded);

/// Those that the config's purpose needs, under the model's classes. It derives the preprocessing that the
/// config leaves open, and adds what is wrong to the config's problems.
Datasets open_datasets(LoadedConfig& loaded, const Start& start);

/// That the files are there. It asks the file system about every sample, so one rank does it for all.
void check_files(LoadedConfig& loaded, const Datasets& data);

}  // namespace dtengine
