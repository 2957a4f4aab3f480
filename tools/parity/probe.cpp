// Shows tools/dev parity what the engine computes where the command line does not.
//
//   parity_probe steps CONFIG OUTPUT BATCHES    steps through BATCHES, from the config's weights
//   parity_probe pixels CONFIG OUTPUT           every validation image, after its transforms
#include <iostream>

#include "engine/model/weights.h"
#include "engine/train/experiment.h"

namespace dtengine {
namespace {

NamedTensors take_steps(const Experiment& experiment, const NamedTensors& batches) {
  Model& model = *experiment.model().object();
  const Config& config = experiment.config();
  Optimizer& optimizer = experiment.optimizer();
  const Schedule schedule(config.schedule, optimizer.base_rate(),
                          {.batches_per_epoch = experiment.order().batches_per_epoch()}, config.train.length);
  const at::Tensor images = batches.at("images").to(experiment.device().weight_type());

  NamedTensors results;
  model.eval();
  results["logits"] = model.predict({.pixels = images[0].contiguous(experiment.device().layout())}).logits;
  model.train();
  std::vector<at::Tensor> losses;
  std::vector<double> rates;
  for (int64_t step = 0; step < images.size(0); ++step) {
    optimizer.clear_gradients();
    const Batch batch{.images = {.pixels = images[step].contiguous(experiment.device().layout())},
                      .labels = batches.at("labels")[step]};
    losses.push_back(model.losses(batch).losses.at("cross_entropy"));
    losses.back().backward();
    for (const TrainedParameter& parameter : optimizer.parameters()) {
      if (step == 0) results["gradient/" + parameter.name] = parameter.tensor.grad().clone();
    }
    rates.push_back(schedule.rate(step + 1));
    optimizer.step(rates.back());
  }
  results["losses"] = at::stack(losses);
  results["rates"] = at::tensor(rates);
  add_with_prefix(results, "weight/", weights_of(model));
  return results;
}

NamedTensors load_pixels(const SampleSource& source) {
  NamedTensors images;
  Loader loader(source, evaluation_requests({.last = source.info().size}, 1), {});
  while (const auto batch = loader.next())
    images[source.name_of(batch->indices[0])] = batch->images.pixels[0];
  return images;
}

void probe(const std::vector<std::string>& arguments) {
  const std::string& mode = arguments.at(0);
  const Job alone;
  const Experiment experiment(alone,
                              load_config(ConfigSource::from_file(arguments.at(1)), {},
                                          mode == "pixels" ? Purpose::kEvaluation : Purpose::kTraining));
  write_safetensors(
      arguments.at(2),
      {.tensors = mode == "pixels" ? load_pixels(*experiment.val_data())
                                   : take_steps(experiment, read_safetensors(arguments.at(3)).tensors)});
}

}  // namespace
}  // namespace dtengine

int main(int argc, char** argv) {
  try {
    dtengine::probe({argv + 1, argv + argc});
    return 0;
  } catch (...) {
    std::cerr << dtengine::current_exception_message() << '\n';
    return 1;
  }
}
