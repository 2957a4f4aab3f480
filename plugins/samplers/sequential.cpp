#include <numeric>

#include "dtengine/plugin.h"
#include "dtengine/sampler.h"

namespace {

class SequentialSampler : public dtengine::Sampler {
 public:
  explicit SequentialSampler(const Context& context) : size_(context.dataset_size) {}

  std::vector<int64_t> order(dtengine::EpochContext /*context*/) const override {
    std::vector<int64_t> indices(size_);
    std::iota(indices.begin(), indices.end(), 0);
    return indices;
  }

 private:
  int64_t size_;
};

}  // namespace

DTENGINE_PLUGIN(registry) {
  registry.add<SequentialSampler>("sequential", "Every sample once, in the order of the data set");
}
