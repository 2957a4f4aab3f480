#pragma once

#include <optional>

#include "engine/data/options.h"
#include "engine/onnx_runtime/file_summary.h"
#include "engine/onnx_runtime/session.h"

namespace dtengine {

/// The output that `export --embeddings` adds. Predictions have it as a field.
inline constexpr const char* kEmbeddingsOutput = "embeddings";

/// A file of `dtengine export`, in whichever form, as a function of normalised images. ONNX Runtime is loaded
/// only by `open`.
class ExportedGraph {
 public:
  /// Throws InputError if `file` does not hold the bytes of such an export.
  explicit ExportedGraph(std::string file);

  const OnnxSummary& summary() const { return summary_; }
  /// Whether the graph takes a photo of any size, and answers in that photo's pixels.
  bool is_end_to_end() const;
  /// Whether the graph normalises the pixels itself.
  bool takes_bytes() const { return input().type == "uint8"; }
  /// Nothing if the height and the width are free.
  std::optional<Size> fixed_size() const;
  /// Whether this output has a row for each object that a detector finds.
  bool is_of_objects(const GraphValue& output) const;
  /// Throws InputError if the graph does not take an input of this size.
  void require_size(Size size) const;

  /// Gives the file to ONNX Runtime, unless that has it already.
  void open();
  /// Computes with another file of the same inputs and outputs from now on.
  void replace(std::string_view file);

  /// Each image's outputs, without the batch's dimension. The images must have one size, and `normalized`
  /// says how they were normalised.
  std::vector<NamedTensors> run(const Images& images, const NormalizeOptions& normalized) const;

 private:
  /// Of a dynamic graph: each side must be a multiple of `step`, within the bounds.
  struct Sides {
    int min = 1;
    int max = INT32_MAX;
    int step = 1;
  };

  const GraphValue& input() const { return summary_.inputs.front(); }

  std::string file_;  ///< Empty once the session has it.
  OnnxSummary summary_;
  Sides sides_;
  std::optional<RuntimeSession> session_;
};

}  // namespace dtengine
