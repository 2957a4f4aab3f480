#include "engine/device/device.h"

#include <ATen/Parallel.h>
#include <sched.h>

#include <fstream>

#include "dtengine/tuning.h"
#include "engine/device/cpu_allocator.h"

namespace dtengine {
namespace {

int default_threads() {
  // LibTorch's own choice counts physical cores and honours OMP_NUM_THREADS, but knows nothing of quotas.
  static const int kChosenByLibTorch = at::get_num_threads();
  return std::min(kChosenByLibTorch, available_cores());
}

}  // namespace

void DeviceOptions::declare(Schema& schema) {
  schema.add("device", device, "where to compute").one_of({"auto", "cpu"});
  schema.add("precision", precision, "the type of activations").one_of({"fp32"});
  schema.add("deterministic", deterministic, "use only operations that repeat to the bit");
  schema.add("kernels", kernels, "dtengine's tuned path, or plain ATen").one_of({"tuned", "aten"});
  schema.add("threads", threads, "threads that compute; by default, one for each core")
      .at_least(1)
      .at_most(1024)
      .operational();
}

Device::Device(const DeviceOptions& options)
    : layout_(options.kernels == "tuned" ? at::MemoryFormat::ChannelsLast : at::MemoryFormat::Contiguous),
      threads_(options.threads.count.value_or(default_threads())) {
  const bool tuned = options.kernels == "tuned";
  enable_tuned_kernels(tuned);
  if (tuned) install_caching_cpu_allocator();
  at::set_num_threads(threads_);

  at::Context& context = at::globalContext();
  context.setDeterministicAlgorithms(options.deterministic, /*warn_only=*/false);
  context.setDeterministicMkldnn(options.deterministic);
  context.setDeterministicFillUninitializedMemory(false);  // It would cost a pass over every new tensor.

  description_ = concat("cpu, ", threads_, threads_ == 1 ? " thread, " : " threads, ",
                        tuned ? "tuned kernels (" + kernel_instruction_set() + ")" : "ATen kernels");
}

void Device::place(torch::nn::Module& model) const {
  model.to(device_);
  const at::NoGradGuard no_grad;
  for (const at::Tensor& parameter : model.parameters()) {
    parameter.set_data(parameter.dim() == 4 ? parameter.clone(layout_) : parameter.contiguous());
  }
}

void seed_generators(Rng rng) {
  at::manual_seed(rng.bits());
}

int available_cores() {
  cpu_set_t allowed;
  int cores =
      sched_getaffinity(0, sizeof(allowed), &allowed) == 0 ? CPU_COUNT(&allowed) : at::get_num_threads();
  int64_t quota = 0;
  int64_t period = 0;
  if (std::ifstream("/sys/fs/cgroup/cpu.max") >> quota >> period && period > 0) {
    cores = static_cast<int>(std::min<int64_t>(cores, at::divup(quota, period)));
  }
  return std::max(cores, 1);
}

}  // namespace dtengine
