// An adapter after IA3 (Liu et al., 2022): a learnt factor for each output of a linear layer.
#include "dtengine/block.h"
#include "dtengine/plugin.h"

namespace {

class OutputFactors : public dtengine::Adapter {
 public:
  // Factors of 1 leave the loaded model's function unchanged.
  explicit OutputFactors(int64_t outputs) : factors_(register_parameter("factors", at::ones({outputs}))) {}

  dtengine::LayerWeights adapt(const dtengine::LayerWeights& own) const override {
    return {.weight = own.weight * factors_.unsqueeze(1),
            .bias = own.bias.defined() ? own.bias * factors_ : own.bias};
  }

 private:
  at::Tensor factors_;
};

class Ia3 : public dtengine::BlockInserter {
 public:
  std::shared_ptr<dtengine::Adapter> make_adapter(const dtengine::AdapterSite& site) const override {
    return site.is_linear() ? std::make_shared<OutputFactors>(site.weight.size(0)) : nullptr;
  }
};

}  // namespace

DTENGINE_PLUGIN(registry) {
  registry.add<Ia3>("ia3", "Learns a factor for each output of every linear layer");
}
