// How timm and transformers prepare an image, as our `data.normalize` and `data.val.transforms`. Where a key
// is absent, the library's default applies. What cannot be reproduced goes into `SavedWeights::unsupported`.
#pragma once

#include "engine/model/hub_keys.h"
#include "engine/model/saved_weights.h"

namespace dtengine {

void add_timm_preprocessing(SavedWeights& weights, const HubKeys& pretrained_cfg);

/// `config` is the model's, which chooses the image processor if `processor` names none.
void add_transformers_preprocessing(SavedWeights& weights, const HubKeys& processor, const HubKeys& config);

}  // namespace dtengine
