// A callback observes a run. It may add scalars to the log of metrics, and may stop the run.
// dtengine/callback.h lists the events.
#include "dtengine/callback.h"

#include <cmath>
#include <optional>

#include "dtengine/plugin.h"

namespace {

class SmoothedLoss : public dtengine::Callback {
 public:
  struct Options {
    double decay = 0.9;

    void declare(dtengine::Schema& schema) {
      schema.add("decay", decay, "share of the moving average that each line of the log keeps")
          .at_least(0)
          .below(1);
    }
  };

  explicit SmoothedLoss(const Options& options) : decay_(options.decay) {}

  // Checkpoints hold these members, so a resumed run logs the same numbers as an unbroken one.
  void declare_state(dtengine::CallbackState& state) override { state.add("average", average_); }

  void on_log(Event& event) override {
    const double loss = event.values.at("loss");
    if (!std::isfinite(loss)) return;
    average_ = std::lerp(loss, average_.value_or(loss), decay_);
    event.log("my_callback/smoothed_loss", *average_);
  }

 private:
  double decay_;
  std::optional<double> average_;
};

}  // namespace

DTENGINE_PLUGIN(registry) {
  registry.add<SmoothedLoss>("my_callback", "Logs an exponential moving average of the training loss");
}
