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

#include "dtengine/batch.h"
#include "engine/data/sample_source.h"

namespace dtengine {

/// Everything that determines a batch, so that it does not matter who loads it, or when.
struct BatchRequest {
  std::vector<int64_t> indices;
  Rng epoch_rng{0};
  int64_t first_position = 0;  ///< In the epoch's order. A sample's position chooses its random stream.
};

/// Gives the requests in order, then nothing.
using RequestStream = std::function<std::optional<BatchRequest>()>;

struct LoaderSettings {
  int workers = 0;   ///< 0 loads within next().
  int prefetch = 2;  ///< Batches under way or waiting, at most.
  std::optional<int> size_divisor;
  bool pinned = false;  ///< For copying to a GPU without waiting.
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

  /// The next batch as collate() gives it, or nothing at the end. A bad sample throws when its batch's turn
  /// comes, and the first of several is the one reported.
  std::optional<Batch> next();

 private:
  struct Job {
    BatchRequest request;
    std::vector<Sample> samples;
    size_t claimed = 0;
    size_t loaded = 0;
    size_t first_failure = SIZE_MAX;
    std::exception_ptr error;
    Batch batch;
    bool done = false;
  };

  void top_up();
  void work();
  /// Loads a few samples, unlocking meanwhile. False if none are waiting.
  bool load_some(std::unique_lock<std::mutex>& lock);
  void finish(Job& job) const;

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
