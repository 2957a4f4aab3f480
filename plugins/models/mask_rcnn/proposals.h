// The region proposal network (Ren et al., 2015).
#pragma once

#include "dtengine/batch.h"
#include "dtengine/layers/conv_layer.h"

namespace rcnn {

struct ProposalOptions {
  double anchor_size = 32;
  std::vector<double> aspect_ratios = {0.5, 1, 2};
  int train_proposals = 2000;
  int test_proposals = 1000;
  double nms_overlap = 0.7;
  int samples = 256;

  void declare(dtengine::Schema& schema);
};

class ProposalNetwork : public torch::nn::Module {
 public:
  ProposalNetwork(ProposalOptions options, int64_t width);

  /// Boxes for each image. With `truths`, it also adds its two losses to `losses`.
  std::vector<at::Tensor> forward(const std::vector<at::Tensor>& maps, const dtengine::Images& images,
                                  const std::vector<dtengine::Instances>* truths,
                                  dtengine::NamedTensors& losses);

 private:
  /// Everything runs over levels, then rows, then columns, then shapes.
  struct Outputs {
    at::Tensor anchors;  ///< [A, 4]
    at::Tensor logits;   ///< [N, A]
    at::Tensor offsets;  ///< [N, A, 4]
    std::vector<int64_t> anchors_by_level;
  };

  at::Tensor anchors_of(size_t level, const at::Tensor& map, const at::Tensor& pixels) const;
  at::Tensor propose(const Outputs& outputs, int64_t image, dtengine::Size size) const;
  void add_losses(const Outputs& outputs, const std::vector<dtengine::Instances>& truths,
                  dtengine::NamedTensors& losses) const;

  ProposalOptions options_;
  std::shared_ptr<dtengine::ConvLayer> hidden_;
  std::shared_ptr<dtengine::ConvLayer> logits_;
  std::shared_ptr<dtengine::ConvLayer> offsets_;
};

}  // namespace rcnn
