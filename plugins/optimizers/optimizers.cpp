#include "dtengine/optimizer.h"
#include "dtengine/plugin.h"

#include <ATen/ATen.h>

namespace dtengine {
namespace {

/// 0 for a skipped step, else 1, with the type and device of `like`.
at::Tensor unless_skipped(const OptimizerStep& update, const at::Tensor& like) {
  return update.skip ? (1 - *update.skip).to(like.scalar_type()) : at::ones({}, like.options());
}

/// The CPU's fused kernels walk memory, and yet make a copy that they never read of each gradient whose
/// channels are last. Flat views spare them that.
std::vector<at::Tensor> flat_gradients(const OptimizerStep& update) {
  std::vector<at::Tensor> gradients = update.gradients;
  for (at::Tensor& gradient : gradients) {
    if (gradient.is_cpu() && !gradient.is_contiguous() && gradient.is_non_overlapping_and_dense())
      gradient = gradient.as_strided({gradient.numel()}, {1});
  }
  return gradients;
}

class Sgd : public Optimizer {
 public:
  struct Options : OptimizerOptions {
    double momentum = 0;
    bool nesterov = false;

    void declare(Schema& schema) {
      OptimizerOptions::declare(schema);
      schema.add("momentum", momentum, "momentum: the share of the previous update that is kept")
          .at_least(0)
          .below(1);
      schema.add("nesterov", nesterov, "whether to use Nesterov's momentum")
          .must([this] { return !nesterov || momentum > 0; }, "needs a momentum above 0, such as 0.9");
    }
  };

  explicit Sgd(Options options) : options_(std::move(options)) {}

  const OptimizerOptions& options() const override { return options_; }
  bool takes_skip() const override { return true; }

  std::vector<Slot> slots(const at::Tensor& /*parameter*/) const override {
    return options_.momentum > 0 ? std::vector<Slot>{{.name = "momentum_buffer"}} : std::vector<Slot>();
  }

  void apply(const OptimizerStep& update) const override {
    // Without dampening, a buffer of zeros gives the same first step as PyTorch's special case.
    at::_fused_sgd_(update.parameters, flat_gradients(update),
                    update.state.empty() ? at::TensorList() : update.state[0], update.weight_decay,
                    options_.momentum, update.rate, /*dampening=*/0, options_.nesterov,
                    /*maximize=*/false, /*is_first_step=*/false, /*grad_scale=*/{}, update.skip);
  }

 private:
  Options options_;
};

template <bool kDecoupledDecay>
class Adam : public Optimizer {
 public:
  struct Options : OptimizerOptions {
    std::vector<double> betas = {0.9, 0.999};
    double eps = 1e-8;

    Options() { weight_decay = kDecoupledDecay ? 0.01 : 0; }

    void declare(Schema& schema) {
      OptimizerOptions::declare(schema);
      schema.add("betas", betas, "decay rates of the moving averages of the gradient and of its square")
          .at_least(0)
          .below(1)
          .must([this] { return betas.size() == 2; }, "must be two numbers, such as [0.9, 0.999]");
      schema.add("eps", eps, "small number that is added to the denominator, for stability").above(0);
    }
  };

  explicit Adam(Options options) : options_(std::move(options)) {}

  const OptimizerOptions& options() const override { return options_; }
  bool takes_skip() const override { return true; }

  std::vector<Slot> slots(const at::Tensor& /*parameter*/) const override {
    return {{.name = "exp_avg"}, {.name = "exp_avg_sq"}, {.name = "step", .is_scalar = true}};
  }

  void apply(const OptimizerStep& update) const override {
    const auto& steps = update.state[2];
    // The fused kernels read the counts but do not advance them.
    at::_foreach_add_(steps, std::vector(steps.size(), unless_skipped(update, steps.front())));
    const auto fused = [](const auto&... arguments) {
      kDecoupledDecay ? at::_fused_adamw_(arguments...) : at::_fused_adam_(arguments...);
    };
    fused(update.parameters, flat_gradients(update), update.state[0], update.state[1], at::TensorList(),
          steps, update.rate, options_.betas[0], options_.betas[1], update.weight_decay, options_.eps,
          /*amsgrad=*/false, /*maximize=*/false, /*grad_scale=*/std::nullopt, update.skip);
  }

 private:
  Options options_;
};

class RmsProp : public Optimizer {
 public:
  struct Options : OptimizerOptions {
    double alpha = 0.99;
    double eps = 1e-8;
    double momentum = 0;

    Options() { lr = 0.01; }

    void declare(Schema& schema) {
      OptimizerOptions::declare(schema);
      schema.add("alpha", alpha, "decay rate of the moving average of the squared gradient")
          .at_least(0)
          .below(1);
      schema.add("eps", eps, "small number that is added to the denominator, for stability").above(0);
      schema.add("momentum", momentum, "momentum: the share of the previous update that is kept")
          .at_least(0)
          .below(1);
    }
  };

  explicit RmsProp(Options options) : options_(std::move(options)) {}

  const OptimizerOptions& options() const override { return options_; }
  bool takes_skip() const override { return true; }

  std::vector<Slot> slots(const at::Tensor& /*parameter*/) const override {
    return {{.name = "square_avg"}, {.name = "momentum_buffer"}};
  }

  /// ATen has no fused kernel for this one. A skipped step has gradients of 0 and factors of 1.
  void apply(const OptimizerStep& update) const override {
    const auto& gradients = update.gradients;
    const auto& mean_squares = update.state[0];
    const auto& velocities = update.state[1];
    const at::Tensor go = unless_skipped(update, gradients.front());
    const auto kept = [&](double share) { return (go * share) + (1 - go); };

    if (update.weight_decay != 0) at::_foreach_add_(gradients, update.parameters, update.weight_decay);
    if (update.skip) {
      for (const at::Tensor& gradient : gradients) gradient.masked_fill_(go == 0, 0);
    }
    at::_foreach_mul_(mean_squares, kept(options_.alpha));
    at::_foreach_addcmul_(mean_squares, gradients, gradients, 1 - options_.alpha);
    const std::vector<at::Tensor> divisors = at::_foreach_sqrt(mean_squares);
    at::_foreach_add_(divisors, options_.eps);
    at::_foreach_mul_(velocities, kept(options_.momentum));
    at::_foreach_addcdiv_(velocities, gradients, divisors);
    at::_foreach_sub_(update.parameters, at::_foreach_mul(velocities, (go * update.rate).to(go.dtype())));
  }

 private:
  Options options_;
};

}  // namespace

DTENGINE_PLUGIN(registry) {
  registry.add<Sgd>("sgd", "Stochastic gradient descent, with momentum or Nesterov's momentum");
  registry.add<Adam<false>>("adam", "Adam, with weight decay added to the gradient");
  registry.add<Adam<true>>("adamw", "Adam, with decoupled weight decay");
  registry.add<RmsProp>("rmsprop", "RMSprop, as in PyTorch");
}

}  // namespace dtengine
