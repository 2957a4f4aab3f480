#include "engine/util/signals.h"

#include <unistd.h>

#include <atomic>
#include <csignal>
#include <cstdint>
#include <ctime>

namespace dtengine {
namespace {

std::atomic<int> noted_signal{0};
std::atomic<int64_t> noted_at_ms{0};

void note(int signal) {
  timespec now{};
  clock_gettime(CLOCK_MONOTONIC, &now);
  const int64_t now_ms = (now.tv_sec * 1000) + (now.tv_nsec / 1'000'000);
  if (noted_signal == 0) {
    noted_at_ms = now_ms;
    noted_signal = signal;
  } else if (signal == SIGINT && now_ms - noted_at_ms > 500) {
    // A person who repeats Ctrl-C means it. But one Ctrl-C reaches a rank twice, from the terminal and from
    // the launcher, and schedulers repeat SIGTERM; neither may cut the save short.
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
