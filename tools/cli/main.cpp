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
    add_eval();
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

  static void add_target(CLI::App& command, TargetArguments& target) {
    command.add_option("target", target.path, "A config file, a run's folder or a weights file")
        ->required()
        ->type_name("PATH");
    add_overrides(command, target);
    command.add_flag("--best", target.best, "Take a run's best weights, not its last");
  }

  void add_run() {
    CLI::App& command = add_command("run", "Train, or resume from the output folder's checkpoint", run, run_);
    command.add_option("config", run_.config.path, "A YAML config")->required()->type_name("FILE");
    add_overrides(command, run_.config);
    command.add_flag("--allow-changes", run_.allow_changes,
                     "Resume even though settings that affect training have changed");
    command.add_flag("--restart", run_.restart, "Move the earlier run's folder aside and start again");
  }

  void add_eval() {
    CLI::App& command = add_command("eval", "Score weights on data.val", eval, eval_);
    add_target(command, eval_.target);
    command.add_flag("--json", eval_.json, "Print JSON");
  }

  void add_bench() {
    CLI::App& command =
        add_command("bench", "Measure images per second, and print them as JSON", bench, bench_);
    add_target(command, bench_.target);
    command.add_option("--mode", bench_.mode, "What to time")
        ->check(CLI::IsMember({"train"}))
        ->capture_default_str();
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
