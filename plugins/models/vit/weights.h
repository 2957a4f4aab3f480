#pragma once

#include "options.h"

namespace zoo {

/// Of weights that have their own names by now: joins the queries, keys and values that transformers keeps
/// apart, and fits the position embeddings to the model's tokens.
void convert_vit_weights(NamedTensors& weights, const VitOptions& options);

}  // namespace zoo
