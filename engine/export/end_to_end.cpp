#include "engine/export/end_to_end.h"

#include "engine/end_to_end/image_answers.h"
#include "engine/experiment/exported_graph.h"
#include "engine/onnx/convert.h"

namespace dtengine {
namespace {

using Geometry = ExportedOutput::Geometry;

std::vector<std::string> outputs_beside_boxes(const Instances& found) {
  std::vector<std::string> names = {"labels"};
  if (found.masks.defined()) names.emplace_back("masks");
  std::ranges::copy(std::views::keys(found.fields), std::back_inserter(names));
  return names;
}

bool suits(const at::Tensor& values, Geometry geometry, const Images& input) {
  if (!values.defined() || values.dim() == 0 || values.size(0) != 1) return false;
  if (geometry == Geometry::kPoints) return values.dim() == 3 && values.size(2) >= 2;
  return geometry == Geometry::kNone ||
         (values.dim() == 4 && values.sizes().slice(2) == input.pixels.sizes().slice(2));
}

[[noreturn]] void refuse_free_size(const std::string& reason) {
  throw InputError(
      "--end-to-end: the validation transforms give images of many sizes, and the model's graph cannot take "
      "them all; add --size H,W, which gives the answers of `predict` with that flag. The reason is " +
      reason);
}

}  // namespace

void add_transform(const Component<Transform>& transform, const DataOptions& data, ExportedImage& image) {
  const Plugin<Transform> built = transform.build({.mean_color = data.normalize.mean_color()});
  if (built.call(&Transform::add_to_export, image)) return;
  throw InputError(concat("--end-to-end: ", built.label(), " cannot be put in a graph; remove it from ",
                          kValTransforms,
                          ", or export without the flag and apply the transforms yourself. A plugin's "
                          "transform needs the member `add_to_export`"));
}

EndToEndExport::EndToEndExport(const Predictor& predictor)
    : experiment_(predictor.experiment()), tiler_(predictor.tiler()) {
  end_to_end::SymbolicGraph unused(experiment_.metadata().channels);
  const SizeFormula size = prepared_image(unused).size();
  if (size.height.term() == nullptr && size.width.term() == nullptr) input_size_ = size.value();

  const at::NoGradGuard no_grad;
  const Images noise = noise_image(experiment_, input_size_.value_or(experiment_.metadata().input_size));
  const Predictions predictions = experiment_.model().call(&Model::predict, noise);
  if (!predictions.instances.empty()) instance_outputs_ = outputs_beside_boxes(predictions.instances.front());
  const Plugin<Task>& task = experiment_.task().plugin;
  std::optional<std::vector<ExportedOutput>> declared = task.call(&Task::exported_outputs, predictions);
  if (!declared || (declared->empty() && !instance_outputs_)) {
    throw InputError(concat("--end-to-end: ", task.label(),
                            " declares no outputs for such a file; export without the flag, or give the "
                            "task the member `exported_outputs`"));
  }
  task_outputs_ = std::move(*declared);
  for (const auto& [name, values, geometry] : task_outputs_) {
    if (!suits(values, geometry, noise))
      throw InputError(concat("--end-to-end: the output '", name, "' of ", task.label(),
                              " lacks the shape that its geometry needs; does the model suit the task?"));
  }
  if (tiler_ != nullptr) require_exportable_tiles();
}

const DataOptions& EndToEndExport::data() const {
  return tiler_ != nullptr ? tiler_->data() : experiment_.config().data;
}

void EndToEndExport::require_exportable_tiles() const {
  const auto refuse = [&](const char* reason) {
    throw InputError(concat("--end-to-end: `predict` cuts this model's images into tiles of ",
                            tiler_->tile().text(), ", and ", reason, ". Add ", kTile,
                            "=off for a file that sees each image whole, as `predict --tile off` does; or "
                            "export without the flag, and `predict FILE.onnx` cuts the tiles"));
  };
  if (instance_outputs_ || std::ranges::count(task_outputs_, Geometry::kClassLogits,
                                              &ExportedOutput::geometry) < std::ssize(task_outputs_))
    refuse("a graph can merge only the tiles of class maps");
  if (!tiler_->cuts(tiler_->tile()) && tiler_->pads_small_tiles())
    refuse("resizes smaller images instead, but a graph treats all images alike");
}

end_to_end::GraphImage EndToEndExport::prepared_image(end_to_end::SymbolicGraph& graph) const {
  end_to_end::GraphImage image(graph, experiment_.metadata().channels);
  if (tiler_ != nullptr) {
    image.cut_into_tiles(tiler_->tile());
    if (tiler_->pads_small_tiles())
      image.crop(0, 0, SizeFormula::of(tiler_->tile()), data().normalize.mean_color());
  }
  for (const Component<Transform>& transform : data().val.transforms) add_transform(transform, data(), image);
  return image;
}

to_onnx::Graph EndToEndExport::model_graph(OnnxOptions options) const {
  options.size = input_size_;
  options.raw_pixels = true;
  options.dynamic = !input_size_;
  options.task_outputs = true;
  if (input_size_) return onnx_graph(experiment_, options);
  to_onnx::Graph graph;
  try {
    graph = onnx_graph(experiment_, options);
  } catch (const InputError& error) {
    refuse_free_size(error.what());
  }
  if (!graph.metadata.contains(to_onnx::kInputSides))
    refuse_free_size(concat("that ", experiment_.model().label(), " takes only one size"));
  return graph;
}

to_onnx::Graph EndToEndExport::around(to_onnx::Graph model) const {
  end_to_end::SymbolicGraph graph(experiment_.metadata().channels);
  const end_to_end::GraphImage image = prepared_image(graph);
  const std::map<std::string, end_to_end::ModelOutput> outputs =
      graph.insert(std::move(model), image.batch());
  if (instance_outputs_) end_to_end::add_instances(outputs, *instance_outputs_, image);
  for (const auto& [name, on_noise, geometry] : task_outputs_) {
    const end_to_end::ModelOutput& output = outputs.at(kTaskOutputPrefix + name);
    if (geometry == Geometry::kNone) end_to_end::add_unchanged(name, output);
    if (geometry == Geometry::kPoints) end_to_end::add_points(name, output, image);
    if (geometry == Geometry::kClassLogits) end_to_end::add_class_map(name, output, image);
  }
  if (outputs.contains(kEmbeddingsOutput))
    end_to_end::add_unchanged(kEmbeddingsOutput, outputs.at(kEmbeddingsOutput));
  to_onnx::Graph whole = graph.finish();
  // Those are the sides of the model's input, and not the image's.
  whole.metadata.erase(to_onnx::kInputSides);
  return whole;
}

}  // namespace dtengine
