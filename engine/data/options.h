// The `data` section of a config.
#pragma once

#include <optional>
#include <vector>

#include "dtengine/component.h"
#include "dtengine/sampler.h"
#include "dtengine/transform.h"

namespace dtengine {

struct SplitOptions {
  Component<Dataset> dataset;
  std::vector<Component<Transform>> transforms;

  void declare(Schema& schema, bool needs_dataset = false) {
    schema.add("dataset", dataset, "the data set").required(needs_dataset);
    schema.add("transforms", transforms, "applied to each image, in order");
  }
};

struct TrainSplitOptions : SplitOptions {
  bool for_training = true;
  Component<Sampler> sampler{"random"};

  void declare(Schema& schema) {
    SplitOptions::declare(schema, for_training);
    schema.add("sampler", sampler, "the order of samples in an epoch");
  }
};

struct NormalizeOptions {
  std::vector<double> mean = {0};
  std::vector<double> std = {1};

  void declare(Schema& schema) {
    schema.add("mean", mean, "taken from pixels scaled to 0..1; one number, or one for each channel")
        .at_least(0)
        .at_most(1);
    schema.add("std", std, "what they are then divided by").above(0);
  }
};

enum class Split : uint8_t { kTraining, kValidation };

struct DataOptions {
  int batch_size = 32;
  AutoCount workers;
  int prefetch = 2;
  int cache_mb = 0;
  double skip_bad = 0;
  bool exif_orientation = true;
  bool fast_decode = true;
  TrainSplitOptions train;
  SplitOptions val;
  NormalizeOptions normalize;

  const SplitOptions& of(Split split) const { return split == Split::kTraining ? train : val; }

  void declare(Schema& schema) {
    schema.add("batch_size", batch_size, "the number of images in one optimizer step")
        .required(train.for_training)
        .at_least(1);
    schema.add("workers", workers, "threads that load images; 0 loads between steps")
        .at_least(0)
        .at_most(1024)
        .operational();
    schema.add("prefetch", prefetch, "batches loaded ahead").at_least(1).at_most(1024).operational();
    schema.add("cache_mb", cache_mb, "memory for decoded images, on each rank").at_least(0).operational();
    schema.add("skip_bad", skip_bad, "the share of a data set that may be unreadable, such as 0.01")
        .at_least(0)
        .at_most(1)
        .operational();
    schema.add("exif_orientation", exif_orientation, "turn images as their EXIF data says");
    schema.add("fast_decode", fast_decode, "in training, decode JPEG files no finer than the crop's output");
    schema.add("train", train, "the training data");
    schema.add("val", val, "the validation data; without it, nothing is evaluated");
    schema.add("normalize", normalize, "how pixels become the model's input");
  }
};

}  // namespace dtengine
