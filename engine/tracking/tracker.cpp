#include "engine/tracking/tracker.h"

#include <spdlog/spdlog.h>

#include "dtengine/error.h"
#include "engine/util/signals.h"

namespace dtengine {
namespace {

using std::chrono::seconds;

constexpr seconds kRetryPause(30);
/// Once the run has ended: with a server that is silent, and with any server after a stop signal.
constexpr seconds kSilenceAtEnd(10);
constexpr seconds kWaitAfterSignal(3);

}  // namespace

void Tracker::start() {
  if (options_ && !thread_.joinable())
    thread_ = std::jthread(std::bind_front(&Tracker::work, this, *options_));
}

void Tracker::note_saved(SavedSteps saved) {
  const std::scoped_lock lock(mutex_);
  saved_ = saved;
  has_news_ = true;
  wakes_.notify_one();
}

void Tracker::finish() {
  {
    const std::scoped_lock lock(mutex_);
    ended_ = last_movement_ = Clock::now();
    wakes_.notify_one();
  }
  start();
  if (thread_.joinable()) thread_.join();
}

bool Tracker::goes_on(bool has_moved) {
  const std::scoped_lock lock(mutex_);
  const Clock::time_point now = Clock::now();
  if (has_moved) last_movement_ = now;
  return !ended_ ||
         (now < last_movement_ + kSilenceAtEnd && (stop_signal() == 0 || now < *ended_ + kWaitAfterSignal));
}

std::string Tracker::try_sync(const MlflowOptions& options, SavedSteps saved, bool has_ended,
                              const std::stop_token& stop) try {
  const MlflowClient client(options.uri,
                            [&](bool has_moved) { return !stop.stop_requested() && goes_on(has_moved); });
  sync_with_mlflow(client, options, folder_, saved, has_ended);
  return "";
} catch (...) {
  return concat("MLflow at ", public_address(options.uri),
                " is not up to date: ", current_exception_message());
}

void Tracker::work(const MlflowOptions& options, const std::stop_token& stop) {
  for (bool is_behind = false;;) {
    std::unique_lock lock(mutex_);
    const bool is_due = wakes_.wait_for(lock, stop, kRetryPause, [&] { return has_news_ || ended_; });
    if (stop.stop_requested()) return;
    if (!is_due && !is_behind) continue;
    has_news_ = false;
    const SavedSteps saved = saved_;
    const bool has_ended = ended_.has_value();
    lock.unlock();

    const std::string failure = try_sync(options, saved, has_ended, stop);
    if (has_ended && !failure.empty())
      spdlog::warn("{}. The run itself is saved, and the same command sends the rest", failure);
    if (has_ended || stop.stop_requested()) return;
    if (!failure.empty() && !is_behind)
      spdlog::warn("{}. The run goes on, and what is missed is sent later", failure);
    if (failure.empty() && is_behind) spdlog::info("MLflow has caught up");
    is_behind = !failure.empty();
  }
}

}  // namespace dtengine
