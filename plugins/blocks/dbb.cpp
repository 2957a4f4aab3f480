// The diverse branch block (Ding et al., 2021).
#include "dtengine/branched_block.h"
#include "dtengine/layers/functional.h"
#include "dtengine/plugin.h"

namespace {

using dtengine::BatchNorm;
using dtengine::Block;
using dtengine::BranchedBlock;
using dtengine::Conv;
using dtengine::ConvLayer;
using dtengine::ConvShape;
using dtengine::Epilogue;
using dtengine::FusedConv;

at::Tensor padded(const at::Tensor& input, const ConvShape& site) {
  const auto [rows, columns] = *site.effective_padding();
  return at::pad(input, {columns, columns, rows, rows});
}

/// A 1x1 convolution and a norm, then the site's padding. The border holds what the two make of zeros, or the
/// next layer could not be fused with them.
class PaddedPointwise : public torch::nn::Module {
 public:
  /// With `near_identity`, the kernel is a learnt term, starting at zero, plus the identity.
  PaddedPointwise(const BranchedBlock& block, int64_t width, bool near_identity)
      : site_(block.shape()),
        near_identity_(near_identity),
        conv_(register_module("conv", std::make_shared<Conv>(ConvShape{.in_channels = site_.in_channels,
                                                                       .out_channels = width,
                                                                       .kernel = 1,
                                                                       .groups = site_.groups}))),
        norm_(register_module("bn", block.new_norm(width))) {
    if (near_identity) conv_->weight.detach().zero_();
  }

  at::Tensor forward(const at::Tensor& input) const {
    const at::Tensor inner =
        norm_->forward(conv_->forward(input, {.residual = near_identity_ ? input : at::Tensor()}), {});
    const at::Tensor scale = norm_->weight * (norm_->running_var + norm_->settings().eps).rsqrt();
    const at::Tensor border =
        (norm_->bias - (norm_->running_mean * scale)).detach().to(inner.scalar_type()).view({-1, 1, 1});
    const at::Tensor frame = 1 - padded(inner.new_ones({1, 1, inner.size(2), inner.size(3)}), site_);
    return padded(inner, site_) + (frame * border).contiguous(inner.suggest_memory_format());
  }

  FusedConv folded() const {
    FusedConv conv = FusedConv::of(*conv_);
    if (near_identity_) conv.weight = conv.weight + identity();
    return conv.then(*norm_);
  }

 private:
  at::Tensor identity() const {
    return FusedConv::identity(site_.in_channels, site_.groups, conv_->weight.device()).weight;
  }

  ConvShape site_;
  bool near_identity_;
  std::shared_ptr<Conv> conv_;
  std::shared_ptr<BatchNorm> norm_;
};

class SequenceBranch : public Block {
 public:
  SequenceBranch(const BranchedBlock& block, bool is_depthwise) : groups_(block.shape().groups) {
    ConvShape shape = block.shape();
    shape.in_channels *= is_depthwise ? 2 : 1;
    shape.padding = 0;
    first_ =
        register_module("1x1", std::make_shared<PaddedPointwise>(block, shape.in_channels, !is_depthwise));
    second_ = ConvLayer::adopt(*this, {.conv = "conv", .norm = "bn"}, std::make_shared<Conv>(shape),
                               block.new_last_norm());
  }

  at::Tensor forward(const at::Tensor& input, const Epilogue& epilogue) override {
    return second_->forward_with(first_->forward(input), epilogue);
  }
  FusedConv fuse() const override { return first_->folded().then(second_->folded(), groups_); }

 private:
  int64_t groups_;
  std::shared_ptr<PaddedPointwise> first_;
  std::shared_ptr<ConvLayer> second_;
};

class AverageBranch : public Block {
 public:
  AverageBranch(const BranchedBlock& block, bool is_depthwise)
      : site_(block.shape()), norm_(register_module("bn", block.new_last_norm())) {
    if (!is_depthwise)
      first_ = register_module("1x1", std::make_shared<PaddedPointwise>(block, site_.out_channels, false));
  }

  at::Tensor forward(const at::Tensor& input, const Epilogue& epilogue) override {
    return norm_->forward(average(first_ ? first_->forward(input) : padded(input, site_)), epilogue);
  }

  FusedConv fuse() const override {
    const auto [height, width] = *site_.kernel;
    FusedConv pool = FusedConv::identity(site_.out_channels, site_.groups, norm_->weight.device());
    pool.weight = pool.weight.repeat({1, 1, height, width}) / (height * width);
    return (first_ ? first_->folded().then(pool, site_.groups) : pool).then(*norm_);
  }

 private:
  at::Tensor average(const at::Tensor& input) const {
    const auto [height, width] = *site_.kernel;
    if (*site_.dilation == std::array<int64_t, 2>{1, 1})
      return dtengine::average_pool(input, site_.kernel, site_.stride, /*padding=*/0);
    // ATen's pooling has no dilation.
    const at::Tensor taps = input.new_full({site_.out_channels, 1, height, width}, 1.0 / (height * width));
    return at::conv2d(input, taps, {}, *site_.stride, *dtengine::Extent(0), *site_.dilation,
                      site_.out_channels);
  }

  ConvShape site_;
  std::shared_ptr<BatchNorm> norm_;
  std::shared_ptr<PaddedPointwise> first_;
};

class DbbInserter : public dtengine::BlockInserter {
 public:
  std::shared_ptr<Block> make_block(const dtengine::ConvSite& site) const override {
    if (!BranchedBlock::suits(site)) return nullptr;
    // With the authors' scale of 1 for each of the four branches, a short run loses two points.
    auto block = std::make_shared<BranchedBlock>(site, BranchedBlock::Start{.scale = 0.25});
    const ConvShape& shape = block->shape();
    const bool is_depthwise = shape.groups == shape.out_channels && shape.groups == shape.in_channels;
    if (!is_depthwise) block->add_conv("1x1", 1);
    block->add_branch("1x1_kxk", std::make_shared<SequenceBranch>(*block, is_depthwise));
    block->add_branch("average", std::make_shared<AverageBranch>(*block, is_depthwise));
    return block;
  }
};

}  // namespace

DTENGINE_PLUGIN(registry) {
  registry.add<DbbInserter>(
      "dbb", "Adds three branches to each convolution: 1x1, 1x1 then kxk, and 1x1 then average pooling");
}
