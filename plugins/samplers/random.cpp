#include <numeric>

#include "dtengine/plugin.h"
#include "dtengine/sampler.h"

namespace {

class RandomSampler : public dtengine::Sampler {
 public:
  explicit RandomSampler(const Context& context) : size_(context.dataset_size) {}

  std::vector<int64_t> order(dtengine::EpochContext context) const override {
    std::vector<int64_t> indices(size_);
    std::iota(indices.begin(), indices.end(), 0);
    context.rng.shuffle(indices);
    return indices;
  }

 private:
  int64_t size_;
};

}  // namespace

DTENGINE_PLUGIN(registry) {
  registry.add<RandomSampler>("random", "Every sample once, in a new order each epoch");
}
