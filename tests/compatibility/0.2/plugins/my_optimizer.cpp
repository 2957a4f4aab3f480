// An optimizer is only arithmetic. The engine groups, freezes and clips, and keeps and saves the state.
#include "dtengine/optimizer.h"

#include <ATen/ATen.h>

#include "dtengine/plugin.h"

namespace {

// Chen et al., 2023.
class Lion : public dtengine::Optimizer {
 public:
  struct Options : dtengine::OptimizerOptions {
    double beta1 = 0.9;
    double beta2 = 0.99;

    void declare(dtengine::Schema& schema) {
      OptimizerOptions::declare(schema);  // lr, weight_decay, groups and the rest.
      schema.add("beta1", beta1, "the momentum's share in an update").at_least(0).below(1);
      schema.add("beta2", beta2, "the share of the momentum that is kept").at_least(0).below(1);
    }
  };

  explicit Lion(Options options) : options_(std::move(options)) {}

  const dtengine::OptimizerOptions& options() const override { return options_; }

  // Keep all state in slots, so that a run resumes to the bit.
  std::vector<Slot> slots(const at::Tensor& /*parameter*/) const override { return {{.name = "exp_avg"}}; }

  // The learning rate is a tensor, so that a CUDA graph can follow the schedule.
  void apply(const dtengine::OptimizerStep& step) const override {
    for (size_t i = 0; i < step.parameters.size(); ++i) {
      const at::Tensor& momentum = step.state[0][i];
      const at::Tensor direction = step.gradients[i].lerp(momentum, options_.beta1).sign();
      step.parameters[i].mul_(1 - (step.rate * step.weight_decay)).sub_(step.rate * direction);
      momentum.lerp_(step.gradients[i], 1 - options_.beta2);
    }
  }

 private:
  Options options_;
};

}  // namespace

DTENGINE_PLUGIN(registry) {
  registry.add<Lion>("my_optimizer", "Lion: steps along the sign of the momentum");
}
