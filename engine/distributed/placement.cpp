#include "engine/distributed/placement.h"

#include <unistd.h>

#include <charconv>
#include <climits>
#include <regex>

#include "dtengine/error.h"
#include "dtengine/random.h"
#include "dtengine/text.h"

namespace dtengine {
namespace {

constexpr const char* kLoopback = "127.0.0.1";

class Reader {
 public:
  explicit Reader(const Variables& variables) : variables_(variables) {}

  bool has(const std::string& name) const { return !text_or(name, "").empty(); }

  std::string text_or(const std::string& name, const std::string& otherwise) const {
    const auto found = variables_.find(name);
    return found != variables_.end() && !found->second.empty() ? found->second : otherwise;
  }

  std::string text(const std::string& name) const {
    if (has(name)) return variables_.at(name);
    throw InputError(
        "the environment makes this process one rank of several, but " + name +
        " is not set; set it, or start dtengine with torchrun, srun, mpirun or distributed.processes");
  }

  int number(const std::string& name, int least, int most) const {
    const std::string digits = text(name);
    int value = 0;
    const auto [rest, error] = std::from_chars(digits.data(), digits.data() + digits.size(), value);
    if (error != std::errc() || *rest != 0 || value < least || value > most) {
      throw InputError(concat("the environment variable ", name, " is '", digits,
                              "'; it must be a number from ", least, " to ", most));
    }
    return value;
  }

  int number_or(const std::string& name, int otherwise, int least, int most) const {
    return has(name) ? number(name, least, most) : otherwise;
  }

 private:
  const Variables& variables_;
};

/// torchrun's variables, which dtengine's own launcher and many others set too.
Placement from_torchrun(const Reader& read) {
  Placement placement;
  if (read.has("TORCHELASTIC_RUN_ID")) placement.launcher = Placement::Launcher::kTorchrun;
  if (read.has(kListeningSocketVariable)) placement.launcher = Placement::Launcher::kOwn;
  placement.size = read.number("WORLD_SIZE", 1, INT_MAX);
  placement.rank = read.number("RANK", 0, placement.size - 1);
  placement.host = read.text("MASTER_ADDR");
  placement.port = read.number("MASTER_PORT", 1, 65535);

  // Kubeflow's older operator tells rank 0 "localhost" although the others are in pods of their own.
  const bool is_first_pod = read.has("KUBERNETES_SERVICE_HOST") && placement.host == "localhost";
  const bool meets_on_loopback =
      !is_first_pod && (placement.host == kLoopback || placement.host == "localhost");
  placement.local_size =
      read.number_or("LOCAL_WORLD_SIZE", meets_on_loopback ? placement.size : 1, 1, placement.size);
  placement.local_rank =
      read.number_or("LOCAL_RANK", placement.rank % placement.local_size, 0, placement.size - 1);
  placement.machine = read.text_or("GROUP_RANK", "");
  placement.launcher_has_store = read.text_or("TORCHELASTIC_USE_AGENT_STORE", "") == "True";
  if (placement.launcher == Placement::Launcher::kOwn && placement.rank == 0) {
    placement.listening_socket = read.number(kListeningSocketVariable, 0, INT_MAX);
  }
  return placement;
}

/// Below the ports that the system hands out, and different for jobs that share a node.
int port_of_job(const Reader& read, Rng job) {
  return read.number_or("MASTER_PORT", static_cast<int>(job.integer(15000, 29499)), 1, 65535);
}

Placement from_open_mpi(const Reader& read) {
  Placement placement{.launcher = Placement::Launcher::kMpi};
  placement.size = read.number("OMPI_COMM_WORLD_SIZE", 1, INT_MAX);
  placement.rank = read.number("OMPI_COMM_WORLD_RANK", 0, placement.size - 1);
  placement.local_size = read.number("OMPI_COMM_WORLD_LOCAL_SIZE", 1, placement.size);
  placement.local_rank = read.number("OMPI_COMM_WORLD_LOCAL_RANK", 0, placement.local_size - 1);
  if (!placement.is_one_machine() && !read.has("MASTER_ADDR")) {
    throw InputError(
        "mpirun has started ranks on several machines, and does not say which is the first; add "
        "`-x MASTER_ADDR=HOST` with the host of rank 0");
  }
  placement.host = read.text_or("MASTER_ADDR", kLoopback);
  placement.port = port_of_job(
      read, Rng(0).fork(read.text_or("PMIX_NAMESPACE", read.text_or("OMPI_MCA_ess_base_jobid", ""))));
  return placement;
}

/// In `srun -n 4 --pty bash`, and in salloc's shell, what the user types is started once, not by every task.
bool is_in_interactive_step(const Reader& read) {
  constexpr std::string_view kInteractiveStep = "4294967290";
  const bool has_terminal =
      read.has("SLURM_PTY_PORT") || read.text_or("SLURM_STEP_ID", "") == kInteractiveStep;
  return has_terminal && read.text_or("SLURM_TASK_PID", "") != std::to_string(getpid());
}

Placement from_slurm(const Reader& read) {
  Placement placement{.launcher = Placement::Launcher::kSlurm};
  placement.size = read.number("SLURM_STEP_NUM_TASKS", 1, INT_MAX);
  placement.rank = read.number("SLURM_PROCID", 0, placement.size - 1);
  placement.machine = read.text("SLURM_NODEID");
  placement.local_size =
      tasks_on_node(read.text("SLURM_STEP_TASKS_PER_NODE"), read.number("SLURM_NODEID", 0, INT_MAX));
  placement.local_rank = read.number("SLURM_LOCALID", 0, placement.local_size - 1);
  placement.host =
      read.has("MASTER_ADDR") ? read.text("MASTER_ADDR") : first_host(read.text("SLURM_STEP_NODELIST"));
  placement.port = port_of_job(read, Rng(0).fork(read.text("SLURM_JOB_ID")).fork(read.text("SLURM_STEP_ID")));
  return placement;
}

}  // namespace

Variables environment_variables() {
  Variables variables;
  for (char** entry = environ; *entry != nullptr; ++entry) {
    const std::string setting = *entry;
    const size_t equals = setting.find('=');
    if (equals != std::string::npos) variables.emplace(setting.substr(0, equals), setting.substr(equals + 1));
  }
  return variables;
}

std::optional<Placement> find_placement(const Variables& variables) {
  const Reader read(variables);
  Placement placement;
  if (read.has("RANK") && read.has("WORLD_SIZE")) {
    placement = from_torchrun(read);
  } else if (read.has("OMPI_COMM_WORLD_SIZE")) {  // Before SLURM's, which are those of mpirun's daemons.
    placement = from_open_mpi(read);
  } else if (read.number_or("SLURM_STEP_NUM_TASKS", 1, 1, INT_MAX) > 1 && !is_in_interactive_step(read)) {
    // Not SLURM_NTASKS, which a batch script has too, although it is a single process.
    placement = from_slurm(read);
  } else {
    return std::nullopt;
  }
  if (placement.is_one_machine() && !placement.launcher_has_store) placement.host = kLoopback;
  return placement;
}

std::string Placement::how_to_run_alone() const {
  if (launcher == Launcher::kSlurm) return "unset SLURM_STEP_NUM_TASKS";
  return launcher == Launcher::kMpi ? "start it without mpirun" : "unset RANK and WORLD_SIZE";
}

std::string first_host(const std::string& list) {
  static const std::regex kRanges(R"(\[(\d+)[-,\d]*\])");
  const std::string names = std::regex_replace(list, kRanges, "$1");
  std::string first = names.substr(0, names.find(','));
  if (first.empty() || first.find_first_of("[] ") != std::string::npos) {
    throw InputError("cannot read the SLURM host list '" + list + "'; set MASTER_ADDR to the host of rank 0");
  }
  return first;
}

int tasks_on_node(const std::string& counts, int node) {
  static const std::regex kRun(R"((\d{1,6})(?:\(x(\d{1,6})\))?)");
  std::istringstream runs(counts);
  int nodes = 0;
  std::smatch parts;
  for (std::string run; std::getline(runs, run, ',') && std::regex_match(run, parts, kRun);) {
    nodes += parts[2].matched ? std::stoi(parts[2]) : 1;
    if (node < nodes) return std::stoi(parts[1]);
  }
  throw InputError(concat("SLURM_STEP_TASKS_PER_NODE is '", counts, "', which has no count for node ", node));
}

}  // namespace dtengine
