#pragma once

#include <condition_variable>
#include <deque>
#include <exception>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <thread>
#include <vector>

#include "engine/data/batch_job.h"

namespace dtengine {

/// Gives the requests in order, then nothing.
using RequestStream = std::function<std::optional<BatchRequest>()>;

struct LoaderSettings {
  int workers = 0;   ///< 0 loads within next().
  int prefetch = 2;  ///< Batches under way or waiting, at most.
  std::optional<int> size_divisor;
  std::optional<at::Device> gpu;  ///< The one that batches are pinned for.
};

/// Loads batches ahead on worker threads. They share each batch, oldest first, so memory is bounded by
/// `prefetch` however many of them there are.
class Loader {
 public:
  /// `requests` is only called from next().
  Loader(const SampleSource& source, RequestStream requests, const LoaderSettings& settings);
  ~Loader();
  Loader(const Loader&) = delete;
  Loader& operator=(const Loader&) = delete;

  /// The next batch, or nothing at the end. A failure is thrown when its batch's turn comes.
  std::optional<LoadedBatch> next();

 private:
  struct Job {
    std::unique_ptr<BatchJob> work;
    size_t size = 0;
    size_t claimed = 0;
    size_t loaded = 0;
    std::exception_ptr error;
    LoadedBatch result;
    bool done = false;
  };

  void top_up();
  void work();
  /// Loads a few samples, unlocking meanwhile. False if none are waiting.
  bool load_some(std::unique_lock<std::mutex>& lock);

  const SampleSource& source_;
  RequestStream requests_;
  LoaderSettings settings_;
  bool exhausted_ = false;

  std::mutex mutex_;
  std::condition_variable work_waiting_;
  std::condition_variable job_done_;
  std::deque<std::shared_ptr<Job>> jobs_;
  bool stopping_ = false;
  std::vector<std::jthread> workers_;
};

}  // namespace dtengine
