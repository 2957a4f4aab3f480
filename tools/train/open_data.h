// Opening the training data before there is a config, to measure it.
#pragma once

#include "dtengine/registry.h"
#include "tools/train/data_facts.h"

namespace dtengine {

struct OpenData {
  std::unique_ptr<SampleSource> source;
  DivisionOptions division;
};

/// The user's `overrides` apply. Throws an InputError, which gives `key` as the place of the data set's
/// options.
OpenData open_to_measure(const Value& dataset, const std::vector<std::string>& overrides,
                         const std::string& key);

/// Measures what training will see: without the `held_out` share, and with the annotations in the form of
/// `task`, which is a value of `--task`. `given` is the tree of the request's overrides.
DataFacts measure_training(OpenData& data, std::optional<double> held_out, const std::string& task,
                           const Value& given, const Registry& registry);

}  // namespace dtengine
