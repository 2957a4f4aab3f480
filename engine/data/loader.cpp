#include "engine/data/loader.h"

#include <ATen/Parallel.h>
#include <omp.h>

#include <c10/core/impl/VirtualGuardImpl.h>
#include <algorithm>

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

std::optional<LoadedBatch> Loader::next() {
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
  return std::move(job->result);
}

void Loader::top_up() {
  // Only this thread adds or removes jobs, so it may count them without the lock.
  while (!exhausted_ && std::ssize(jobs_) < settings_.prefetch) {
    std::optional<BatchRequest> request = requests_();
    exhausted_ = !request;
    if (!request) return;
    auto job = std::make_shared<Job>();
    job->work = std::make_unique<BatchJob>(source_, std::move(*request),
                                           BatchLayout{.size_divisor = settings_.size_divisor,
                                                       .pinned = settings_.gpu.has_value(),
                                                       .has_objects = source_.info().has_objects,
                                                       .has_masks = source_.info().has_masks});
    job->size = job->work->size();
    job->done = job->size == 0;
    const std::scoped_lock lock(mutex_);
    jobs_.push_back(std::move(job));
    work_waiting_.notify_all();
  }
}

void Loader::work() {
  // LibTorch sets a thread's team size on first use; after that it can be overridden for this thread alone.
  at::get_num_threads();
  omp_set_num_threads(1);
  // Pinning memory would otherwise make a context on the first GPU.
  if (const auto& gpu = settings_.gpu) c10::impl::VirtualGuardImpl(gpu->type()).setDevice(*gpu);
  std::unique_lock lock(mutex_);
  while (!stopping_) {
    if (!load_some(lock)) work_waiting_.wait(lock);
  }
}

bool Loader::load_some(std::unique_lock<std::mutex>& lock) {
  const auto open = std::ranges::find_if(jobs_, [](const auto& job) { return job->claimed < job->size; });
  if (open == jobs_.end()) return false;
  Job& job = **open;  // It stays in the queue until it is done, and this part of it is not.
  const size_t first = job.claimed;
  const size_t last =
      std::min(job.size, first + std::clamp<size_t>(job.size / (2 * (settings_.workers + 1UL)), 1, 16));
  job.claimed = last;

  lock.unlock();
  for (size_t place = first; place < last; ++place) job.work->load(place);
  lock.lock();
  job.loaded += last - first;
  if (job.loaded < job.size) return true;

  lock.unlock();
  try {
    job.result = job.work->finish();
  } catch (...) {
    job.error = std::current_exception();
  }
  job.work.reset();
  lock.lock();
  job.done = true;
  job_done_.notify_one();
  return true;
}

}  // namespace dtengine
