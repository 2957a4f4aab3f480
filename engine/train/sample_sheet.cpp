#include "engine/train/sample_sheet.h"

#include <spdlog/spdlog.h>

#include "engine/data/preview.h"
#include "engine/eval/mistakes.h"

namespace dtengine {

void SampleSheet::start(const Training& training) {
  if (!training.job().is_root()) return;
  Json facts = Json::object();
  if (!training.config().stages.empty()) facts["stage"] = training.stage();
  text_ = std::async(std::launch::async, [facts, &source = training.train_pipeline().source,
                                          &experiment = training.experiment()]() mutable {
    const Image sheet = preview_sheet(source, experiment.metadata().class_names, experiment.rng());
    facts["size"] = {sheet.size().height, sheet.size().width};
    facts["picture"] = jpeg_url(sheet);
    return json_text(facts) + '\n';
  });
}

void SampleSheet::save(const RunFolder& folder) try {
  if (!text_.valid()) return;
  const std::string text = text_.get();  // First, since the folder may be moved during the wait.
  write_atomically(folder.training_samples(), text);
} catch (const std::exception& error) {
  // A picture is not worth the run. If the data or the disk is at fault, training reports that itself.
  spdlog::debug("the report gets no training samples: {}", error.what());
}

}  // namespace dtengine
