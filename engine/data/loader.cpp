#include "engine/data/loader.h"

#include <ATen/Parallel.h>
#include <omp.h>

#include <algorithm>

#include "engine/data/collate.h"

namespace dtengine {

Loader::Loader(const SampleSource& source, RequestStream requests, const LoaderSettings& settings)
    : source_(source), requests_(std::move(requests)), settings_(settings) {}

Loader::~Loader() {
  {
    const std::scoped_lock lock(mutex_);
    stopping_ = true;
  }
  work_waiting_.notify_all();
}

std::optional<Batch> Loader::next() {
  // Not in the constructor: if a thread cannot be started, the destructor has to stop the others.
  while (std::ssize(workers_) < settings_.workers) workers_.emplace_back(&Loader::work, this);
  top_up();
  if (jobs_.empty()) return std::nullopt;

  std::unique_lock lock(mutex_);
  const std::shared_ptr<Job> job = jobs_.front();
  while (workers_.empty() && !job->done) load_some(lock);
  job_done_.wait(lock, [&] { return job->done; });
  jobs_.pop_front();
  lock.unlock();

  if (job->error) std::rethrow_exception(job->error);
  top_up();
  return std::move(job->batch);
}

void Loader::top_up() {
  // Only this thread adds or removes jobs, so it may count them without the lock.
  while (!exhausted_ && std::ssize(jobs_) < settings_.prefetch) {
    std::optional<BatchRequest> request = requests_();
    exhausted_ = !request;
    if (!request) return;
    auto job = std::make_shared<Job>();
    job->samples.resize(request->indices.size());
    job->done = request->indices.empty();
    job->request = std::move(*request);
    const std::scoped_lock lock(mutex_);
    jobs_.push_back(std::move(job));
    work_waiting_.notify_all();
  }
}

void Loader::work() {
  // LibTorch sets a thread's team size on first use; after that it can be overridden for this thread alone.
  at::get_num_threads();
  omp_set_num_threads(1);
  std::unique_lock lock(mutex_);
  while (!stopping_) {
    if (!load_some(lock)) work_waiting_.wait(lock);
  }
}

bool Loader::load_some(std::unique_lock<std::mutex>& lock) {
  const auto open =
      std::ranges::find_if(jobs_, [](const auto& job) { return job->claimed < job->request.indices.size(); });
  if (open == jobs_.end()) return false;
  Job* const job = open->get();  // It stays in the queue until it is done, and this part of it is not.
  const BatchRequest& request = job->request;
  const size_t total = request.indices.size();
  const size_t first = job->claimed;
  const size_t last =
      std::min(total, first + std::clamp<size_t>(total / (2 * (settings_.workers + 1UL)), 1, 16));
  job->claimed = last;

  lock.unlock();
  size_t i = first;
  std::exception_ptr error;
  try {
    for (; i < last; ++i) {
      job->samples[i] = source_.load(request.indices[i], request.epoch_rng.fork(request.first_position + i));
    }
  } catch (...) {
    error = std::current_exception();
  }
  lock.lock();

  if (error && i < job->first_failure) {
    job->first_failure = i;
    job->error = error;
  }
  job->loaded += last - first;
  if (job->loaded == total) {
    lock.unlock();
    finish(*job);
    lock.lock();
    job->done = true;
    job_done_.notify_one();
  }
  return true;
}

void Loader::finish(Job& job) const {
  try {
    if (!job.error)
      job.batch =
          collate(source_, job.samples, job.request.indices, settings_.size_divisor, settings_.pinned);
  } catch (...) {
    job.error = std::current_exception();
  }
  job.samples.clear();
}

}  // namespace dtengine
