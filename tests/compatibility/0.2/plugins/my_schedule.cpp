// A schedule gives the learning rate after warmup, as a function of the position alone. So it has no state to
// save.
#include "dtengine/schedule.h"

#include <algorithm>

#include "dtengine/plugin.h"

namespace {

class WarmupStableDecay : public dtengine::LrSchedule {
 public:
  struct Options {
    double decay_share = 0.2;

    void declare(dtengine::Schema& schema) {
      schema
          .add("decay_share", decay_share,
               "the share of the run, at its end, in which the learning rate falls")
          .above(0)
          .at_most(1);
    }
  };

  WarmupStableDecay(const Options& options, const Context& context)
      : base_rate_(context.base_rate),
        end_(context.end),
        decay_steps_(std::max(options.decay_share * static_cast<double>(context.end - context.start), 1.0)) {}

  double rate(int64_t position) const override {
    return base_rate_ * std::clamp(static_cast<double>(end_ - position) / decay_steps_, 0.0, 1.0);
  }

 private:
  double base_rate_;
  int64_t end_;
  double decay_steps_;
};

}  // namespace

DTENGINE_PLUGIN(registry) {
  registry.add<WarmupStableDecay>("my_schedule", "A constant learning rate that falls linearly to 0 at the end");
}
