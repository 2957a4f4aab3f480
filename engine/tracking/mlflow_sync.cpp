#include "engine/tracking/mlflow_sync.h"

#include <spdlog/spdlog.h>

#include "dtengine/text.h"
#include "engine/report/page.h"
#include "engine/runlog/metrics_log.h"
#include "engine/tracking/run_identity.h"
#include "engine/util/stopwatch.h"

namespace dtengine {
namespace {

constexpr const char* kIdentityTag = "dtengine.run";
/// The result whose report and weights the server has.
constexpr const char* kDeliveredTag = "dtengine.delivered";

/// When the run last started from step 0.
double start_of_history(const RunRecord& record) {
  double start = unix_time();
  for (bool is_first = true; const Json& attempt : record.attempts) {
    if (std::exchange(is_first, false) || attempt.value("step", Json()) == 0)
      start = attempt.value("time", start);
  }
  return start;
}

}  // namespace

RemoteRun MlflowSync::open_run(const RunRecord& record, SavedSteps saved) const {
  std::string identity = run_identity(folder_);
  const std::string experiment = client_.experiment_id(options_.experiment);
  const Json found =
      client_
          .post("runs/search", {{"experiment_ids", Json::array({experiment})},
                                {"filter", fmt::format("tags.`{}` = '{}'", kIdentityTag, identity)},
                                {"order_by", Json::array({"attributes.start_time ASC"})},
                                {"max_results", 1}})
          .value("runs", Json::array());
  if (!found.empty()) {
    RemoteRun run(client_, found.front());
    if (run.is_continued_by(record, saved)) return run;
    if (run.status() == "RUNNING") run.set_status("KILLED");
    spdlog::info("MLflow has another history of this run, so the run goes on in a new MLflow run");
    identity = new_run_identity(folder_);
  }
  const Json created =
      client_.post("runs/create", {{"experiment_id", experiment},
                                   {"run_name", mlflow_value(options_.run_name.value_or(record.name))},
                                   {"start_time", mlflow_time(start_of_history(record))},
                                   {"tags", Json::array({mlflow_pair(kIdentityTag, identity)})}});
  return {client_, created.at("run")};
}

void MlflowSync::send_progress(SavedSteps saved) {
  std::optional<RemoteRun> run = std::exchange(run_, std::nullopt);
  if (!run) {
    const RunRecord record = RunRecord::read(folder_);
    run = open_run(record, saved);
    run->set_status("RUNNING");
    run->send_settings(record);
    bytes_read_ = 0;
    unsent_lines_.clear();
  }
  std::ranges::move(read_new_metrics(folder_.metrics(), bytes_read_), std::back_inserter(unsent_lines_));
  run->send_metrics(unsent_lines_, saved);
  std::erase_if(unsent_lines_, [&](const Json& line) { return saved.hold(line); });
  run_ = std::move(run);
}

bool MlflowSync::upload(const RemoteRun& run, const RunRecord& record, const fs::path& file) const {
  if (!file_exists(file)) return true;
  const bool drops_pictures = file == folder_.report() && !options_.images;
  return client_.upload(
      run.artifact_uri(), file.filename(),
      drops_pictures ? page_text({record}, Pictures::kLeftOut) : read_text(file, UINT64_MAX));
}

void MlflowSync::send_ending(SavedSteps saved) const {
  const RunRecord record = RunRecord::read(folder_);
  RemoteRun run = open_run(record, saved);
  const std::string status = record.result.value("status", "failed");
  const char* unfinished = status == "failed" ? "FAILED" : "KILLED";
  run.set_status(record.has_finished() ? "FINISHED" : unfinished);

  // A part that the server refuses does not keep the others from it.
  std::vector<std::string> refusals;
  const auto send = [&](const std::string& part, const auto& action) {
    try {
      action();
    } catch (const MlflowRefusal& refusal) {
      refusals.push_back(concat("for ", part, ", ", refusal.what()));
    }
  };
  send("the parameters", [&] { run.send_settings(record); });
  send("the metrics", [&] { run.send_metrics(record.lines, saved); });
  const std::string result = concat(status, " at step ", record.result.value("step", 0), " of start ",
                                    record.attempts.size(), options_.images ? ", with images" : "");
  if (!run.has_tag(kDeliveredTag, result)) {
    const size_t refused_before = refusals.size();
    bool is_served = true;
    for (const fs::path& file : {folder_.report(), folder_.final_weights()})
      send(file.filename(), [&] { is_served = is_served && upload(run, record, file); });
    if (!is_served) {
      spdlog::warn(
          "MLflow gets no report and no weights, as it does not serve this experiment's artifacts; see its "
          "--serve-artifacts");
    }
    if (refusals.size() == refused_before) run.set_tag(kDeliveredTag, result);
  }
  if (!refusals.empty()) throw Error(join(refusals));
}

}  // namespace dtengine
