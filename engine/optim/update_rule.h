// The arithmetic of each optimizer, apart from the choice of parameters and the keeping of state.
#pragma once

#include <ATen/core/Tensor.h>

#include <optional>
#include <string>
#include <vector>

#include "dtengine/registry.h"

namespace dtengine {

struct ParameterGroupOptions {
  std::vector<std::string> match;
  std::optional<double> lr_scale;
  std::optional<double> weight_decay;

  void declare(Schema& schema);
};

/// Layer-wise adaptive rate control (You et al., 2017), as in NVIDIA's apex.
struct LarcOptions {
  double trust = 0.02;
  bool clip = true;

  void declare(Schema& schema);
};

/// What every optimizer takes. Each has PyTorch's defaults.
struct OptimizerOptions {
  double lr = 1e-3;
  double weight_decay = 0;
  bool decay_biases = true;
  bool decay_norms = true;
  std::vector<ParameterGroupOptions> groups;
  std::vector<std::string> freeze;
  bool freeze_statistics = true;
  std::optional<double> clip_norm;
  std::optional<LarcOptions> larc;

  void declare(Schema& schema);
};

/// Parameters that share a rate and a decay. Gradients and state have their parameter's strides.
struct Update {
  std::vector<at::Tensor> parameters;
  std::vector<at::Tensor> gradients;
  std::vector<std::vector<at::Tensor>> state;  ///< By slot, then by parameter.
  at::Tensor rate;  ///< One number, on the device, so that a CUDA graph can follow the schedule.
  double weight_decay = 0;
  /// If there is one and it is 1, nothing may change. It is not to be read on the host.
  std::optional<at::Tensor> skip;
};

struct UpdateRuleContext {};

class UpdateRule {
 public:
  using Interface = UpdateRule;
  using Context = UpdateRuleContext;
  using SharedOptions = NoOptions;
  static constexpr std::string_view kKind = "optimizer";

  /// A tensor that is kept for each parameter, and starts at zero.
  struct Slot {
    std::string name;
    bool is_scalar = false;
  };

  virtual ~UpdateRule() = default;

  virtual const OptimizerOptions& options() const = 0;
  virtual std::vector<Slot> slots() const = 0;
  virtual void apply(const Update& update) const = 0;
};

void register_optimizers(Registry& registry);

}  // namespace dtengine
