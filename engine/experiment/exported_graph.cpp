#include "engine/experiment/exported_graph.h"

#include <ATen/ATen.h>

#include "dtengine/error.h"
#include "dtengine/io/json.h"
#include "dtengine/io/unicode.h"
#include "engine/end_to_end/symbol.h"
#include "engine/onnx/convert.h"

namespace dtengine {
namespace {

bool has_input_of_an_export(const OnnxSummary& summary) {
  if (summary.inputs.size() != 1) return false;
  const GraphValue& input = summary.inputs.front();
  if (std::ranges::any_of(input.shape, [](int64_t size) { return size > INT32_MAX; })) return false;
  if (input.name == end_to_end::kImageInput) return input.type == "uint8" && input.shape.size() == 3;
  return input.name == "images" && (input.type == "uint8" || input.type == "float32") &&
         input.shape.size() == 4;
}

/// The bytes of [N, H, W, C] that `pixels` were normalised from. Rounding gives them back exactly. The batch
/// does not simply keep its bytes, because tasks and metrics are promised normalised pixels.
at::Tensor bytes_before_normalizing(const at::Tensor& pixels, const NormalizeOptions& options) {
  const auto in_levels = [](const std::vector<double>& shares) {
    return (at::tensor(shares) * UINT8_MAX).to(at::kFloat).view({-1, 1, 1});
  };
  return at::addcmul(in_levels(options.mean), pixels, in_levels(options.std))
      .round_()
      .clamp_(0, UINT8_MAX)
      .to(at::kByte)
      .permute({0, 2, 3, 1});
}

}  // namespace

ExportedGraph::ExportedGraph(std::string file) : file_(std::move(file)) {
  try {
    summary_ = summarize_onnx(file_);
  } catch (const std::runtime_error& error) {
    throw InputError(concat(error.what(), "; write it again with `dtengine export`"));
  }
  const auto& metadata = summary_.metadata;
  // The producer's name does not count, since tools that optimise a graph write their own.
  if (!metadata.contains("config") || !metadata.contains("class_names")) {
    throw InputError(
        concat("it was written by '", trimmed(summary_.producer),
               "', and lacks the metadata that gives its classes and its preprocessing; dtengine "
               "runs only the files of `dtengine export`"));
  }
  if (!has_input_of_an_export(summary_)) {
    throw InputError(
        "its input is neither the 'images' nor the 'image' of an export; write it again with `dtengine "
        "export`");
  }
  if (!metadata.contains(to_onnx::kInputSides)) return;
  try {
    const Json sides = Json::parse(metadata.at(to_onnx::kInputSides));
    sides_ = {
        .min = sides.at("min"), .max = sides.at("max"), .step = std::max(sides.at("step").get<int>(), 1)};
  } catch (const Json::exception& error) {
    throw InputError(concat("its metadata is damaged (", error.what(), ")"));
  }
}

bool ExportedGraph::is_end_to_end() const {
  return input().name == end_to_end::kImageInput;
}

std::optional<Size> ExportedGraph::fixed_size() const {
  if (is_end_to_end()) return std::nullopt;
  const size_t rows = takes_bytes() ? 1 : 2;
  const Size size{static_cast<int>(input().shape[rows]), static_cast<int>(input().shape[rows + 1])};
  return size.height == GraphValue::kFree || size.width == GraphValue::kFree ? std::nullopt
                                                                             : std::optional(size);
}

bool ExportedGraph::is_of_objects(const GraphValue& output) const {
  const GraphValue* boxes = summary_.output("boxes");
  if (boxes == nullptr || output.name == "logits" || output.name == kEmbeddingsOutput) return false;
  if (std::ranges::count(std::array{"boxes", "scores", "labels", "masks"}, output.name) > 0) return true;
  // A plugin's named field shows it by its shape.
  const size_t axis = is_end_to_end() ? 0 : 1;
  return std::min(boxes->sizes.size(), output.sizes.size()) > axis &&
         output.sizes[axis] == boxes->sizes[axis];
}

void ExportedGraph::require_size(Size size) const {
  if (is_end_to_end()) return;
  if (const std::optional<Size> fixed = fixed_size()) {
    if (size == *fixed) return;
    throw InputError(concat("the graph takes only images of ", fixed->text(), ", and not of ", size.text(),
                            "; export the model again with --size or --dynamic"));
  }
  for (const int side : {size.height, size.width}) {
    if (side >= sides_.min && side <= sides_.max && side % sides_.step == 0) continue;
    throw InputError(concat("the graph takes only sides from ", sides_.min, " to ", sides_.max,
                            sides_.step > 1 ? concat(" that are multiples of ", sides_.step) : "",
                            ", and not an image of ", size.text(), "; choose such a size with --size"));
  }
}

void ExportedGraph::open() {
  if (!session_) replace(file_);
}

void ExportedGraph::replace(std::string_view file) {
  session_.emplace(file);
  std::string().swap(file_);
}

std::vector<NamedTensors> ExportedGraph::run(const Images& images, const NormalizeOptions& normalized) const {
  if (!session_) throw Error("the graph is run before it has been opened");
  require_size({static_cast<int>(images.pixels.size(2)), static_cast<int>(images.pixels.size(3))});
  const at::Tensor all = takes_bytes() ? bytes_before_normalizing(images.pixels, normalized) : images.pixels;
  const bool takes_batches = !is_end_to_end() && input().shape.front() == GraphValue::kFree;
  std::vector<NamedTensors> results;
  for (const at::Tensor& part : all.split(takes_batches ? all.size(0) : 1)) {
    if (is_end_to_end()) {
      results.push_back(session_->run({{input().name, part[0]}}));
      continue;
    }
    const NamedTensors outputs = session_->run({{input().name, part}});
    for (int64_t image = 0; image < part.size(0); ++image) {
      NamedTensors& own = results.emplace_back();
      for (const auto& [name, output] : outputs) own[name] = output[image];
    }
  }
  return results;
}

}  // namespace dtengine
