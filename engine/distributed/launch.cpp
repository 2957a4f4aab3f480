#include "engine/distributed/launch.h"

#include <unistd.h>

#include <algorithm>
#include <fstream>
#include <regex>

#include "dtengine/random.h"
#include "dtengine/text.h"

namespace dtengine {
namespace {

/// Changes whenever a pod's container is started again: the start time of its first process.
std::string container_start() {
  constexpr int kStartTimeAfterName = 20;
  std::string status;
  std::getline(std::ifstream("/proc/1/stat"), status);
  std::istringstream fields(status.substr(status.rfind(')') + 1));
  std::string field;
  for (int i = 0; i < kStartTimeAfterName; ++i) fields >> field;
  return field;
}

/// Kubernetes replaces a Job's pod with one whose name has five other random letters at its end.
std::string job_of_pod(const std::string& pod) {
  static const std::regex kRandomEnding("-[bcdfghjklmnpqrstvwxz2456789]{5}$");
  return std::regex_replace(pod, kRandomEnding, "");
}

}  // namespace

Launch Launch::from(const Variables& variables, const std::string& settings) {
  const auto text = [&](const char* name) { return variables.contains(name) ? variables.at(name) : ""; };
  const auto count = [&](const char* name) { return text(name).empty() ? "0" : text(name); };
  Launch launch{.is_counted_as_retry =
                    count("TORCHELASTIC_RESTART_COUNT") != "0" || count("SLURM_RESTART_COUNT") != "0"};
  const auto add = [&](const char* launcher, const std::string& job, const std::string& attempt) {
    if (!job.empty())
      launch.jobs[concat(launcher, '-', std::hex, Rng(0).fork(job).fork(settings).bits())] = attempt;
  };

  if (!text("DTENGINE_JOB_ID").empty()) {
    add("given", text("DTENGINE_JOB_ID"), "");
    launch.is_counted_as_retry = false;
    return launch;
  }
  // Without --rdzv-id every job is "none", but each agent has a folder of its own for its logs.
  const std::string error_file = text("TORCHELASTIC_ERROR_FILE");
  const std::string run = text("TORCHELASTIC_RUN_ID");
  add("torchrun", run != "none" ? run : error_file.substr(0, error_file.rfind("/attempt_")), "");
  add("slurm", text("SLURM_JOB_ID"), count("SLURM_RESTART_COUNT"));
  // People also work in pods, and then type the command themselves.
  if (!text("KUBERNETES_SERVICE_HOST").empty() && isatty(STDIN_FILENO) == 0) {
    const bool is_operators =
        !text("JOB_COMPLETION_INDEX").empty() ||
        (!text("WORLD_SIZE").empty() && run.empty() && text(kListeningSocketVariable).empty());
    add("pod", job_of_pod(text("HOSTNAME")),
        is_operators ? "" : concat(text("HOSTNAME"), '@', container_start()));
  }
  return launch;
}

bool Launch::repeats(const std::vector<Jobs>& earlier) const {
  if (std::ranges::all_of(earlier, &Jobs::empty)) return is_counted_as_retry;
  return std::ranges::any_of(earlier, [&](const Jobs& before) {
    return std::ranges::any_of(jobs, [&](const auto& job) {
      const auto same = before.find(job.first);
      return same != before.end() && (job.second.empty() || job.second != same->second);
    });
  });
}

}  // namespace dtengine
