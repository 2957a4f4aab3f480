// What ResNet, ResNeSt and SKNet share: the stem, the stages, the shortcuts and the attention options.
#pragma once

#include "squeeze_excitation.h"
#include "staged_classifier.h"

namespace zoo {

struct AttentionOptions {
  std::string type;
  int reduction = 16;
  std::vector<std::string> blocks;

  void declare(dtengine::Schema& schema);
};

struct ResidualOptions : CommonOptions {
  int depth = 50;
  int groups = 1;
  int width_per_group = 64;
  std::optional<int> base_width;
  std::optional<int> stem_width;
  bool resnet_d = false;
  bool squeeze_excitation = false;
  std::optional<AttentionOptions> attention;
  bool zero_init_residual = false;

  /// The CIFAR forms have three narrow stages, and a stem that keeps the resolution.
  bool for_small_images() const { return depth == 20 || depth == 32 || depth == 56; }
  bool has_bottlenecks() const { return !for_small_images() && depth != 18 && depth != 34; }
  std::vector<int> blocks_per_stage() const;

  /// All but `depth`, `resnet_d` and `squeeze_excitation`.
  void declare(dtengine::Schema& schema);
};

class ResidualNetwork : public StagedClassifier {
 protected:
  /// What a family has in place of a bottleneck's 3x3 convolution. It adds its modules to the block.
  using Middle = std::function<Step(Unit& block, int64_t width, int64_t stride)>;

  struct Design {
    Middle middle;             ///< Null for ResNet's own.
    bool nests_norms = false;  ///< "conv1.conv" and "conv1.bn", in place of "conv1" and "bn1".
  };

  ResidualNetwork(const ResidualOptions& options, const dtengine::ModelContext& context,
                  const Design& design);

 private:
  class Block;

  void add_stem(const ResidualOptions& options, int64_t width);
};

/// Takes the place of a stride, in ResNeSt and in ZCls's ResNet-D.
inline at::Tensor average_down(const at::Tensor& input, int64_t stride) {
  return stride == 1 ? input : dtengine::average_pool(input, 3, stride, 1);
}

}  // namespace zoo
