// A sampler gives an epoch's order. The engine cuts it into batches, shares them among ranks and seeks in it.
#include "dtengine/sampler.h"

#include <algorithm>
#include <numeric>

#include "dtengine/plugin.h"

namespace {

class RandomSubset : public dtengine::Sampler {
 public:
  struct Options {
    double share = 0.5;

    void declare(dtengine::Schema& schema) {
      schema.add("share", share, "of the data set in each epoch").above(0).at_most(1);
    }
  };

  // context.facts(index) gives a sample's label and size, without reading its image.
  RandomSubset(const Options& options, const Context& context)
      : share_(options.share), size_(context.dataset_size) {}

  // Keep no state, and draw only from context.rng: every rank, and a resumed run, must get the same order.
  std::vector<int64_t> order(dtengine::EpochContext context) const override {
    std::vector<int64_t> indices(size_);
    std::iota(indices.begin(), indices.end(), 0);
    context.rng.shuffle(indices);
    indices.resize(std::max<size_t>(static_cast<size_t>(share_ * static_cast<double>(size_)), 1));
    return indices;
  }

 private:
  double share_;
  int64_t size_;
};

}  // namespace

DTENGINE_PLUGIN(registry) {
  registry.add<RandomSubset>("my_sampler", "Another random part of the data in each epoch");
}
