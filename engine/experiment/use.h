#pragma once

#include <cstdint>

namespace dtengine {

/// Outside training, results must come from weights that were all loaded, unless the user allows otherwise.
/// Costs and speeds depend neither on those nor on the meaning of inputs and classes. Embeddings need
/// all weights but the classifier's.
enum class Use : uint8_t { kResults, kEmbeddings, kUntrainedResults, kCosts };

}  // namespace dtengine
