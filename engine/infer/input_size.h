// An ONNX graph takes one size, and the validation transforms in its metadata have to give that size.
#pragma once

#include "engine/experiment/experiment.h"

namespace dtengine {

/// The size that the validation transforms give every image, or else that of the model's usual input.
Size usual_input_size(const Experiment& experiment);

/// The experiment's validation transforms, changed as little as need be to give every image `size`.
Value transforms_for_size(const Experiment& experiment, Size size);

}  // namespace dtengine
