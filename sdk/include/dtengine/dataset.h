#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "dtengine/image.h"
#include "dtengine/options.h"

namespace dtengine {

inline constexpr int64_t kNoLabel = -1;

/// One annotated object. The corners are in pixels; labels start at 0, with no background class.
struct Object {
  float left = 0;
  float top = 0;
  float right = 0;
  float bottom = 0;
  int64_t label = 0;
};

struct Annotations {
  int64_t label = kNoLabel;  ///< The class of the whole image.
  std::vector<Object> objects;
};

/// The bytes of an image file, which the engine decodes.
using EncodedImage = std::vector<uint8_t>;

struct StoredSample {
  std::variant<EncodedImage, Image> image;
  Annotations annotations;
};

/// What is known about a sample without reading its image.
struct SampleFacts {
  int64_t label = kNoLabel;
  Size size;  ///< Zero if unknown.
};

struct DatasetInfo {
  int64_t size = 0;
  int channels = 3;
  /// By label. The engine matches classes between data sets and weights by these names.
  std::vector<std::string> class_names;
  bool has_objects = false;
};

struct DatasetContext {};

/// Samples by index. Every member may be called from several threads at once.
class Dataset {
 public:
  using Interface = Dataset;
  using Context = DatasetContext;
  using SharedOptions = NoOptions;
  static constexpr std::string_view kKind = "dataset";

  virtual ~Dataset() = default;

  virtual DatasetInfo info() const = 0;
  virtual SampleFacts facts(int64_t index) const = 0;
  virtual StoredSample read(int64_t index) const = 0;
  /// How the user can find the sample: as a rule, its file's path.
  virtual std::string name_of(int64_t index) const = 0;
};

}  // namespace dtengine
