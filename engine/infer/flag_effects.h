// No flag of `predict` is accepted without having an effect.
#pragma once

#include <vector>

#include "engine/infer/predictor.h"

namespace dtengine {

/// Throws InputError if the task makes no use of one of the `flags`.
void require_effect(const Predictor& predictor, const std::vector<AnswerFlag>& flags);

}  // namespace dtengine
