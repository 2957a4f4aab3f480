#include "engine/tracking/tracker.h"

#include <spdlog/spdlog.h>

#include "dtengine/error.h"
#include "engine/util/signals.h"

namespace dtengine {
namespace {

using std::chrono::seconds;

constexpr seconds kRetryPause(30);
/// How long a run that has ended waits for a server's first answer, and for any server after a stop signal.
constexpr seconds kSilenceAtEnd(10);
constexpr seconds kWaitAfterSignal(3);

}  // namespace

Tracker::~Tracker() {
  if (thread_.joinable()) finish();
}

void Tracker::start() {
  if (options_ && !thread_.joinable()) thread_ = std::thread(&Tracker::work, this, *options_);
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

bool Tracker::goes_on(MlflowWait wait, bool is_last_sync) {
  const std::scoped_lock lock(mutex_);
  if (!ended_) return true;
  const Clock::time_point now = Clock::now();
  if (wait == MlflowWait::kSending || wait == MlflowWait::kAnswered) last_movement_ = now;
  if (wait == MlflowWait::kAnswered) has_answered_since_end_ = true;
  if (wait == MlflowWait::kPausing && !is_last_sync) return false;  // The last sync does the retrying.
  const seconds silence = has_answered_since_end_ ? seconds(MlflowClient::kPatienceSeconds) : kSilenceAtEnd;
  return now < last_movement_ + silence && (stop_signal() == 0 || now < *ended_ + kWaitAfterSignal);
}

void Tracker::work(const MlflowOptions& options) {
  bool is_last_sync = false;
  const MlflowClient client(options.uri, [&](MlflowWait wait) { return goes_on(wait, is_last_sync); });
  MlflowSync sync(client, options, folder_);
  for (bool is_behind = false; !is_last_sync;) {
    std::unique_lock lock(mutex_);
    if (!wakes_.wait_for(lock, kRetryPause, [&] { return has_news_ || ended_; }) && !is_behind) continue;
    has_news_ = false;
    const SavedSteps saved = saved_;
    is_last_sync = ended_.has_value();
    lock.unlock();
    try {
      is_last_sync ? sync.send_ending(saved) : sync.send_progress(saved);
      if (std::exchange(is_behind, false)) spdlog::info("MLflow has caught up");
    } catch (...) {
      lock.lock();
      if (!is_last_sync && (is_behind || ended_)) continue;
      is_behind = true;
      spdlog::warn("MLflow at {} is not up to date: {}. {}", public_address(options.uri),
                   current_exception_message(),
                   is_last_sync ? "The run itself is saved, and the same command sends the rest"
                                : "The run goes on, and what is missed is sent later");
    }
  }
}

}  // namespace dtengine
