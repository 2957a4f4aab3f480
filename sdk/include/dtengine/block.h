// Blocks stand in for a convolution and its norm during training, and collapse into one convolution after.
#pragma once

#include <torch/nn/module.h>

#include <memory>
#include <string>
#include <string_view>

#include "dtengine/layers/conv.h"
#include "dtengine/layers/norm.h"
#include "dtengine/options.h"

namespace dtengine {

struct FusedConv {
  at::Tensor weight;  ///< float64, in the shape of the site's own kernel.
  at::Tensor bias;    ///< float64, [out_channels].
};

/// Build its branches from ConvLayers, and later inserters will reach them too.
class Block : public torch::nn::Module {
 public:
  /// The site adds its residual and applies its activation afterwards.
  virtual at::Tensor forward(const at::Tensor& input) = 0;

  /// The one convolution that equals `forward` in evaluation mode.
  virtual FusedConv fuse() const = 0;
};

struct ConvSite {
  std::string name;  ///< The convolution's, such as "layer1.0.conv1".
  std::shared_ptr<Conv> conv;
  std::shared_ptr<Norm> norm;   ///< Null if the site has none.
  bool weights_loaded = false;  ///< If so, the block should start by computing what `conv` and `norm` do.
};

struct BlockInserterContext {};

class BlockInserter {
 public:
  using Interface = BlockInserter;
  using Context = BlockInserterContext;
  using SharedOptions = NoOptions;
  static constexpr std::string_view kKind = "block";

  virtual ~BlockInserter() = default;

  /// Null leaves the site alone. The block may adopt the site's `conv` and `norm` as its own modules.
  virtual std::shared_ptr<Block> make_block(const ConvSite& site) const = 0;
};

}  // namespace dtengine
