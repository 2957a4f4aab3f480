// Whatever a user does, in whatever order: inputs stay as they are, finished weights are never lost, and
// stated scores are true.
#include <csignal>
#include <set>

#include "dtengine/random.h"
#include "tests/support/photos_fixture.h"

namespace dtengine::test {
namespace {

class CommandSequence : public Photos, public testing::WithParamInterface<int> {
 protected:
  void take_a_turn() {
    switch (rng_.integer(0, 9)) {
      case 0:
        return train_run({});
      case 1:
        return train_run({}, concat(rng_.chance(0.5) ? "kill " : "term ", rng_.integer(1, 10)));
      case 2:
        return move_run();
      case 3:
        rename_a_class();
        return train_run({"--allow-changes"});
      case 4:
      case 5:
        change_a_setting();
        return train_run({"--allow-changes"}, rng_.chance(0.3) ? "term 2" : "");
      case 6:
        return train_run({"--restart"}, rng_.chance(0.5) ? "kill 7" : "");
      case 7:
        return use({"eval", run_, "--save-predictions", some_output(".json")});
      case 8:
        return use({"export", run_, "--out", some_output(".safetensors")});
      default:
        return use({"predict", run_, "data/val/" + classes_.front(), "--draw",
                    fs::path(some_output(".png")).parent_path()});
    }
  }

  void expect_nothing_lost() {
    std::set<std::string> all;
    for (auto& [name, content] : contents(".")) all.insert(std::move(content));
    for (const std::string& weights : finished_weights_) EXPECT_TRUE(all.contains(weights));
    for (const auto& [name, content] : inputs_) EXPECT_EQ(read_text(scratch / name), content) << name;
  }

  void note_inputs() {
    inputs_ = {{"photos.yaml", read_text(scratch / "photos.yaml")}};
    for (const auto& [name, content] : contents("data")) inputs_["data" / name] = content;
  }

  void train_run(const Arguments& flags, const std::string& fault = "") {
    Arguments arguments = flags;
    for (const auto& [key, value] : settings_) arguments.push_back(concat(key, '=', value));
    const Outcome outcome = train(run_, arguments, {{"TINY_FAULT", fault}});
    ASSERT_THAT(outcome.status, testing::AnyOf(0, 128 + SIGTERM, -SIGKILL)) << outcome;
    if (outcome.status == -SIGKILL) return;
    expect_true_scores(run_);
    if (outcome.status != 0) return;
    for (const char* name : {"final.safetensors", "best.safetensors"})
      finished_weights_.insert(read_text(scratch / run_ / name));
  }

 private:
  void use(const Arguments& command) {
    const auto before = contents(run_);
    EXPECT_THAT(dtengine(command).status, testing::AnyOf(0, 2)) << join(command);
    // Drawings that were asked for among the data would be new samples.
    for (const auto& [name, content] : contents("data")) {
      if (!inputs_.contains("data" / name)) fs::remove(scratch / "data" / name);
    }
    EXPECT_TRUE(contents(run_) == before) << join(command);
  }

  /// As a rule a file that exists, and one that the command would take by its ending.
  std::string some_output(const std::string& ending) {
    std::vector<fs::path> names;
    const bool takes_any = ending == ".json" && rng_.chance(0.5);
    for (const auto& [name, content] : contents(".")) {
      if (takes_any || name.extension() == ending) names.push_back(name);
    }
    if (names.empty() || rng_.chance(0.2)) return "out/new" + ending;
    return names[rng_.integer(0, std::ssize(names) - 1)];
  }

  void move_run() {
    const std::string place = concat(rng_.chance(0.5) ? "deeper/" : "", "run", ++names_);
    rng_.chance(0.5) ? move(run_, place) : copy(run_, place);
    run_ = place;
    if (fs::exists(scratch / run_ / "result.json")) expect_true_scores(run_);
  }

  void rename_a_class() {
    std::string& name = classes_[rng_.integer(0, 2)];
    const std::string renamed = concat(static_cast<char>(rng_.integer('a', 'z')), ++names_);
    rename_class(std::exchange(name, renamed), renamed);
    note_inputs();
  }

  void change_a_setting() {
    const std::vector<std::pair<std::string, std::string>> choices = {
        {"data.normalize.mean", concat(0.1 * static_cast<double>(rng_.integer(0, 9)))},
        {"train.length", concat(rng_.integer(2, 6), " epochs")},
        {"optimizer.lr", concat(0.01 * static_cast<double>(rng_.integer(1, 5)))},
        {"data.batch_size", concat(rng_.integer(4, 8))},
        {"train.ema", rng_.chance(0.7) ? "{decay: 0.5}" : "null"},
        {"model.gain", concat(rng_.integer(1, 3))},
        {"eval.monitor", rng_.chance(0.5) ? "loss" : "top1"}};
    const auto& [key, value] = choices[rng_.integer(0, std::ssize(choices) - 1)];
    settings_[key] = value;
  }

  Rng rng_{static_cast<uint64_t>(GetParam())};
  std::string run_ = "run";
  int names_ = 0;
  std::vector<std::string> classes_ = {"red", "green", "blue"};
  std::map<std::string, std::string> settings_;
  std::map<fs::path, std::string> inputs_;
  std::set<std::string> finished_weights_;
};

TEST_P(CommandSequence, LosesNothingAndStatesOnlyTrueScores) {
  note_inputs();
  train_run({});
  for (int turn = 0; turn < 14 && !HasFailure(); ++turn) {
    SCOPED_TRACE(concat("turn ", turn));
    take_a_turn();
    expect_nothing_lost();
  }
}

INSTANTIATE_TEST_SUITE_P(Seeds, CommandSequence, testing::Range(0, 4));

}  // namespace
}  // namespace dtengine::test
