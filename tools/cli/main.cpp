#include <spdlog/spdlog.h>

#include <CLI/CLI.hpp>
#include <functional>

#include "dtengine/error.h"
#include "dtengine/text.h"
#include "engine/report/console.h"
#include "engine/util/exit_status.h"
#include "tools/cli/commands.h"

namespace dtengine::cli {
namespace {

/// The parser, and the command that it chose.
class CommandLine {
 public:
  CommandLine() {
    app_.set_version_flag("--version", "dtengine " DTENGINE_VERSION);
    app_.require_subcommand(0, 1);
    add_run();
    add_check();
    add_eval();
    add_predict();
    add_export();
    add_info();
    add_bench();
    add_list_plugins();
  }

  int execute(int argc, char** argv) {
    try {
      app_.parse(argc, argv);
    } catch (const CLI::Success& request) {
      return app_.exit(request);
    } catch (const CLI::ParseError& error) {
      throw InputError(explain(error));
    }
    if (!chosen_) throw InputError("no command was given\n\n" + app_.help());
    return chosen_();
  }

 private:
  template <class Arguments>
  CLI::App& add_command(const char* name, const char* summary, int (*command)(const Arguments&),
                        const Arguments& arguments) {
    names_.emplace_back(name);
    return *app_.add_subcommand(name, summary)->callback([this, command, &arguments] {
      chosen_ = [command, &arguments] { return command(arguments); };
    });
  }

  static void add_overrides(CLI::App& command, TargetArguments& target) {
    command.add_option("overrides", target.overrides, "Config keys to change, such as optimizer.lr=0.01")
        ->type_name("KEY=VALUE");
  }

  static void add_config(CLI::App& command, TargetArguments& config) {
    command.add_option("config", config.path, "A YAML config")->required()->type_name("FILE");
    add_overrides(command, config);
  }

  static void add_target(CLI::App& command, TargetArguments& target, bool takes_images = false) {
    command.add_option("target", target.path, "A config file, a run's folder or a weights file")
        ->required()
        ->type_name("PATH");
    if (takes_images) {
      command.add_option("images", target.overrides, "Image files, folders of them, and any KEY=VALUE")
          ->required()
          ->type_name("PATH");
    } else {
      add_overrides(command, target);
    }
    command.add_flag("--best", target.best, "Take a run's best weights, not its last");
  }

  void add_run() {
    CLI::App& command = add_command("run", "Train, or resume from the output folder's checkpoint", run, run_);
    add_config(command, run_.config);
    command.add_flag("--allow-changes", run_.allow_changes,
                     "Resume even though settings that affect training have changed");
    command.add_flag("--restart", run_.restart, "Move the earlier run's folder aside and start again");
    command.add_flag("--profile", run_.profile,
                     "At the end, give the time by phase and layer, and write trace.json");
  }

  void add_eval() {
    CLI::App& command = add_command("eval", "Score weights on data.val", eval, eval_);
    add_target(command, eval_.target);
    command.add_flag("--json", eval_.json, "Print JSON");
    command
        .add_option("--save-predictions", eval_.predictions,
                    "Write them as JSON; detections in COCO's results format")
        ->type_name("FILE");
  }

  void add_check() {
    CLI::App& command =
        add_command("check", "Read the whole config and data set, and list every problem", check, check_);
    add_config(command, check_.config);
    command.add_option("--preview", check_.preview, "Draw a sheet of augmented samples, as .png or .jpg")
        ->type_name("FILE");
  }

  void add_predict() {
    CLI::App& command =
        add_command("predict", "Classify images, or detect the objects in them", predict_images, predict_);
    add_target(command, predict_.target, /*takes_images=*/true);
    command.add_flag("--json", predict_.json, "Print a line of JSON for each image");
    command.add_flag("--logits", predict_.logits,
                     "Give a classifier's raw outputs too, in the order of its classes");
    command.add_option("--top", predict_.top, "How many classes to give")
        ->check(CLI::Range(1, 10'000'000))
        ->capture_default_str();
    command
        .add_option("--min-score", predict_.min_score,
                    "Of detections to give; by default 0.5, or all with --json")
        ->check(CLI::Range(0.0, 1.0));
    command.add_option("--draw", predict_.drawings, "Write each image there with its result drawn on it")
        ->type_name("DIR");
  }

  void add_export() {
    CLI::App& command = add_command(
        "export", "Write weights with their blocks fused, for dtengine or PyTorch", export_weights, export_);
    add_target(command, export_.target);
    command.add_option("--out", export_.out, "Ending in .safetensors or .pt")->required()->type_name("FILE");
    command.add_flag("--no-fuse", export_.no_fuse, "Keep the blocks' branches");
  }

  void add_info() {
    CLI::App& command =
        add_command("info", "Count parameters and multiply-adds, in all and by layer", info, info_);
    add_target(command, info_.target);
    command.add_flag("--json", info_.json, "Print JSON");
    command.add_option("--size", info_.size, "Of the image, as SIDE or HEIGHT,WIDTH; by default, the data's")
        ->delimiter(',')
        ->expected(1, 2)
        ->allow_extra_args(false)
        ->check(CLI::Range(1, 16384));
  }

  void add_bench() {
    CLI::App& command =
        add_command("bench", "Measure images per second, and print them as JSON", bench, bench_);
    add_target(command, bench_.target);
    command.add_option("--mode", bench_.mode, "What to time")
        ->check(CLI::IsMember({"train", "infer", "data"}))
        ->capture_default_str();
    command.add_flag("--no-fuse", bench_.no_fuse, "Time inference with the blocks' branches");
    command.add_option("--results-file", bench_.results_file, "Add the results to it, or create it")
        ->type_name("FILE");
    command
        .add_option("--baseline", bench_.baseline,
                    "Exit with 1 if 10% slower than this results file, or 16% in inference")
        ->type_name("FILE");
    command.add_flag("--profile", bench_.profile,
                     "Give the time by phase and layer, and write a trace in the current folder");
    command.add_option("--warmup", bench_.warmup, "Steps before timing starts")
        ->check(CLI::Range(0, 1'000'000))
        ->capture_default_str();
    command.add_option("--iterations", bench_.iterations, "Steps that are timed")
        ->check(CLI::Range(1, 1'000'000))
        ->capture_default_str();
    command
        .add_option("--batch-sizes", bench_.batch_sizes,
                    "For each rank, such as 32,64; by default, the config's")
        ->delimiter(',')
        ->allow_extra_args(false)
        ->check(CLI::Range(1, 1'000'000));
  }

  void add_list_plugins() {
    CLI::App& command =
        add_command("list-plugins", "List what a config can name, and rejected files", list_plugins, list_);
    command.add_option("name", list_.name, "Show this one's options and their defaults");
    command.add_flag("--json", list_.json, "Print JSON");
  }

  std::string explain(const CLI::ParseError& error) const {
    const auto commands = app_.get_subcommands();
    if (!commands.empty())
      return concat(error.what(), "; see `dtengine ", commands.front()->get_name(), " --help`");
    const std::vector<std::string> words = app_.remaining();
    if (words.empty() || words.front().starts_with('-'))
      return concat(error.what(), "; see `dtengine --help`");
    return concat("'", words.front(), "' is not a command; ", suggest(words.front(), names_));
  }

  CLI::App app_{"Trains vision models.", "dtengine"};
  std::vector<std::string> names_;
  std::function<int()> chosen_;
  RunArguments run_;
  EvalArguments eval_;
  CheckArguments check_;
  PredictArguments predict_;
  ExportArguments export_;
  InfoArguments info_;
  BenchArguments bench_;
  ListPluginsArguments list_;
};

}  // namespace
}  // namespace dtengine::cli

int main(int argc, char** argv) {
  using namespace dtengine;
  try {
    start_console(LogStream::kStandardError);
    return cli::CommandLine().execute(argc, argv);
  } catch (...) {
    hide_progress();
    spdlog::error("{}", current_exception_message());
    return exit_status_for_current_exception();
  }
}
