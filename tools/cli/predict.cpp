#include "engine/infer/image_files.h"
#include "engine/runlog/console.h"
#include "engine/util/csv.h"
#include "engine/util/exit_status.h"
#include "engine/util/unicode.h"
#include "tools/cli/commands.h"

namespace dtengine::cli {
namespace {

void print_answer_as_text(const fs::path& path, const Answer& answer) {
  std::string text = printable(path.string() + ':' + answer.text);
  for (const std::string& line : answer.details) text += "\n  " + printable(line);
  print(text + '\n');
}

Json answer_json(const fs::path& path, const Answer& answer) {
  Json json = {{"image", path.string()}};
  json.update(json_of(answer.json));
  return json;
}

}  // namespace

int predict_images(const PredictArguments& arguments) {
  const PredictionPlan plan{
      .words = arguments.target.overrides,
      .use = arguments.target.use(),
      .options = {.top = arguments.top.value_or(arguments.csv ? 1 : AnswerOptions().top),
                  .min_score = arguments.min_score,
                  .with_logits = arguments.logits,
                  .json_has_weak = !arguments.csv},
      .drawings = arguments.drawings,
      .class_maps = arguments.masks,
      .embeddings = arguments.embeddings};
  CsvTable table;
  const bool read_all = predict_files(open_target(arguments.target.path, arguments.target.best), plan,
                                      [&](const fs::path& path, const Answer& answer) {
                                        if (arguments.csv) return table.add(answer_json(path, answer));
                                        if (arguments.json)
                                          return print(json_text(answer_json(path, answer)) + '\n');
                                        print_answer_as_text(path, answer);
                                      });
  if (arguments.csv) print(table.text());
  return read_all ? 0 : kExitBadInput;
}

}  // namespace dtengine::cli
