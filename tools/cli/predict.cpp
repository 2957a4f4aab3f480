#include "engine/infer/image_files.h"
#include "engine/runlog/console.h"
#include "engine/util/exit_status.h"
#include "engine/util/json.h"
#include "engine/util/unicode.h"
#include "tools/cli/commands.h"

namespace dtengine::cli {
namespace {

void print_answer_as_text(const fs::path& path, const Answer& answer) {
  std::string text = printable(path.string() + ':' + answer.text);
  for (const std::string& line : answer.details) text += "\n  " + printable(line);
  print(text + '\n');
}

void print_answer_as_json(const fs::path& path, const Answer& answer) {
  Json json = {{"image", path.string()}};
  json.update(json_of(answer.json));
  print(json_text(json) + '\n');
}

}  // namespace

int predict_images(const PredictArguments& arguments) {
  const PredictionPlan plan{
      .words = arguments.target.overrides,
      .use = arguments.target.use(),
      .options = {.top = arguments.top, .min_score = arguments.min_score, .with_logits = arguments.logits},
      .drawings = arguments.drawings,
      .class_maps = arguments.masks};
  const Target target = open_target(arguments.target.path, arguments.target.best);
  return predict_files(target, plan, arguments.json ? print_answer_as_json : print_answer_as_text)
             ? 0
             : kExitBadInput;
}

}  // namespace dtengine::cli
