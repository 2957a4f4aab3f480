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

struct DataOptions {
  int batch_size = 32;
  AutoCount workers;
  int prefetch = 2;
  TrainSplitOptions train;
  SplitOptions val;
  NormalizeOptions normalize;

  void declare(Schema& schema) {
    schema.add("batch_size", batch_size, "the number of images in one optimizer step")
        .required(train.for_training)
        .at_least(1);
    schema.add("workers", workers, "threads that load images; 0 loads between steps")
        .at_least(0)
        .at_most(1024)
        .operational();
    schema.add("prefetch", prefetch, "batches loaded ahead").at_least(1).at_most(1024).operational();
    schema.add("train", train, "the training data");
    schema.add("val", val, "the validation data; without it, nothing is evaluated");
    schema.add("normalize", normalize, "how pixels become the model's input");
  }
};

}  // namespace dtengine
