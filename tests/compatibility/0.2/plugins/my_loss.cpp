// A loss gives a sum, which the engine divides by the number of images in the whole step. For a mean over
// something else, such as pixels, also override `count`.
#include "dtengine/loss.h"

#include <ATen/ATen.h>

#include "dtengine/error.h"
#include "dtengine/plugin.h"

namespace {

// Zhang and Sabuncu, 2018.
class GeneralizedCrossEntropy : public dtengine::Loss {
 public:
  struct Options {
    double q = 0.7;

    void declare(dtengine::Schema& schema) {
      schema.add("q", q, "near 0 it is cross-entropy, and at 1 the mean absolute error").above(0).at_most(1);
    }
  };

  explicit GeneralizedCrossEntropy(const Options& options) : q_(options.q) {}

  // Do not read a value here, as with item(): that would wait for the GPU.
  at::Tensor sum(const dtengine::Predictions& predictions, const dtengine::Batch& batch,
                 double label_smoothing) const override {
    if (!predictions.logits.defined() || !batch.labels.defined())
      throw dtengine::InputError("it needs a model that gives logits, and data with a class for each image");
    // In mixed precision, the logits have 16 bits.
    const at::ScalarType type = at::promote_types(predictions.logits.scalar_type(), at::kFloat);
    const at::Tensor by_class = (1 - (q_ * predictions.logits.log_softmax(1, type)).exp()) / q_;
    const auto of_labels = [&](const at::Tensor& labels) {
      return by_class.gather(1, labels.unsqueeze(1)).squeeze(1);
    };
    return dtengine::over_mixed_labels(batch, of_labels).lerp(by_class.mean(1), label_smoothing).sum();
  }

 private:
  double q_;
};

}  // namespace

DTENGINE_PLUGIN(registry) {
  registry.add<GeneralizedCrossEntropy>("my_loss", "Generalized cross-entropy, for noisy labels");
}
