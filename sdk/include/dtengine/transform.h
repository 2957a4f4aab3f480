#pragma once

#include <string_view>

#include "dtengine/dataset.h"
#include "dtengine/random.h"

namespace dtengine {

struct Sample {
  Image image;
  Annotations annotations;
};

struct TransformContext {};

/// A change to a sample. `apply` runs on several threads at once, and must take all its randomness from
/// `rng`: that is what makes the data independent of workers, ranks and resumes.
class Transform {
 public:
  using Interface = Transform;
  using Context = TransformContext;
  using SharedOptions = NoOptions;
  static constexpr std::string_view kKind = "transform";

  virtual ~Transform() = default;
  virtual void apply(Sample& sample, Rng& rng) const = 0;
};

/// A part of an image, and the size to which it is then resampled.
struct Window {
  Rectangle area;
  Size output;
};

/// A transform that only crops, pads and resizes. It chooses from the image's size alone, so the choice can
/// be made before any pixel is decoded.
class WindowTransform : public Transform {
 public:
  virtual Window choose_window(Size input, Rng& rng) const = 0;

  /// Resamples with an antialiased bilinear filter. Objects are clipped, and dropped if nothing is left.
  void apply(Sample& sample, Rng& rng) const final;
};

}  // namespace dtengine
