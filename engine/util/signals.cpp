#include "engine/util/signals.h"

#include <unistd.h>

#include <atomic>
#include <csignal>

namespace dtengine {
namespace {

std::atomic<int> noted_signal{0};

void note(int signal) {
  int earlier = 0;
  // Schedulers repeat SIGTERM, and that must not cut the save short. A person who repeats Ctrl-C means it.
  if (!noted_signal.compare_exchange_strong(earlier, signal) && earlier == SIGINT && signal == SIGINT) {
    _exit(128 + signal);
  }
}

}  // namespace

void defer_stop_signals() {
  struct sigaction action{};
  action.sa_handler = note;
  action.sa_flags = SA_RESTART;
  sigaction(SIGINT, &action, nullptr);
  sigaction(SIGTERM, &action, nullptr);

  struct sigaction on_hangup{};
  sigaction(SIGHUP, nullptr, &on_hangup);
  if (on_hangup.sa_handler != SIG_IGN) sigaction(SIGHUP, &action, nullptr);  // Unless under nohup.

  // Ctrl-C also ends the `tee` that a run is piped into, before the run has saved.
  action.sa_handler = SIG_IGN;
  sigaction(SIGPIPE, &action, nullptr);
  sigaction(SIGXFSZ, &action, nullptr);
}

int stop_signal() {
  return noted_signal.load();
}

}  // namespace dtengine
