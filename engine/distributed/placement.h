// Which rank this process is, as whatever started it says in the environment.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>

namespace dtengine {

struct Placement {
  enum class Launcher : uint8_t { kOwn, kTorchrun, kSlurm, kMpi, kOther };

  Launcher launcher = Launcher::kOther;
  int rank = 0;
  int size = 1;
  int local_rank = 0;
  int local_size = 1;
  std::string machine;  ///< Equal for the ranks of one machine. Empty if the launcher does not say.
  std::string host;     ///< Where the ranks meet.
  int port = 0;
  bool launcher_has_store = false;      ///< If not, rank 0 serves it.
  std::optional<int> listening_socket;  ///< Already bound to the port, for rank 0.

  bool is_one_machine() const { return local_size == size; }
  /// For a process that waits for others which may never come.
  std::string how_to_run_alone() const;
};

using Variables = std::map<std::string, std::string>;
Variables environment_variables();

/// Nothing if this process was not started as a rank. Throws InputError for variables that make no sense.
std::optional<Placement> find_placement(const Variables& variables);

/// The first name of a SLURM host list, such as "gpu07" of "gpu[07-09,12],login".
std::string first_host(const std::string& list);

/// One node's entry in a SLURM task count, such as 2 for node 1 of "2(x3),1".
int tasks_on_node(const std::string& counts, int node);

/// Set by dtengine's own launcher.
inline constexpr const char* kListeningSocketVariable = "DTENGINE_LISTENING_SOCKET";

}  // namespace dtengine
