#include "proposals.h"

#include "dtengine/detection/boxes.h"
#include "sampling.h"

namespace rcnn {
namespace {

using dtengine::BoxMatcher;

constexpr dtengine::BoxCoder kCoder;
constexpr BoxMatcher kMatcher{.positive = 0.7, .negative = 0.3, .keeps_best = true};

}  // namespace

void ProposalOptions::declare(dtengine::Schema& schema) {
  schema.add("anchor_size", anchor_size, "on the finest map; it doubles with each of the others").at_least(2);
  schema.add("aspect_ratios", aspect_ratios, "of the anchors, as height over width")
      .above(0)
      .must([this] { return !aspect_ratios.empty(); }, "needs at least one");
  schema.add("train_proposals", train_proposals, "kept on each map, and then in each image").at_least(1);
  schema.add("test_proposals", test_proposals, "the same in evaluation").at_least(1);
  schema.add("nms_overlap", nms_overlap, "the overlap above which the weaker of two proposals is dropped")
      .above(0)
      .at_most(1);
  schema.add("samples", samples, "anchors of an image that count in the loss").at_least(2);
}

ProposalNetwork::ProposalNetwork(ProposalOptions options, int64_t width) : options_(std::move(options)) {
  const auto layer = [&](const char* name, int64_t outputs, int64_t kernel) {
    auto created = dtengine::ConvLayer::create(
        *this, {.conv = name},
        {.in_channels = width, .out_channels = outputs, .kernel = kernel, .bias = true},
        kernel > 1 ? dtengine::Activation::kRelu : dtengine::Activation::kNone);
    created->conv()->weight.detach().normal_(0, 0.01);
    return created;
  };
  const int64_t shapes = std::ssize(options_.aspect_ratios);
  hidden_ = layer("head.conv.0.0", width, 3);
  logits_ = layer("head.cls_logits", shapes, 1);
  offsets_ = layer("head.bbox_pred", 4 * shapes, 1);
}

std::vector<at::Tensor> ProposalNetwork::forward(const std::vector<at::Tensor>& maps,
                                                 const dtengine::Images& images,
                                                 const std::vector<dtengine::Instances>* truths,
                                                 dtengine::NamedTensors& losses) {
  Outputs outputs;
  std::vector<at::Tensor> anchors;
  std::vector<at::Tensor> logits;
  std::vector<at::Tensor> offsets;
  for (const at::Tensor& map : maps) {
    const at::Tensor hidden = hidden_->forward(map);
    logits.push_back(logits_->forward(hidden).permute({0, 2, 3, 1}).flatten(1));
    offsets.push_back(offsets_->forward(hidden).permute({0, 2, 3, 1}).reshape({map.size(0), -1, 4}));
    anchors.push_back(anchors_of(anchors.size(), map, images.pixels));
    outputs.anchors_by_level.push_back(anchors.back().size(0));
  }
  outputs.anchors = at::cat(anchors);
  outputs.logits = dtengine::at_least_float(at::cat(logits, 1));
  outputs.offsets = dtengine::at_least_float(at::cat(offsets, 1));
  if (truths != nullptr) add_losses(outputs, *truths, losses);

  const at::NoGradGuard no_grad;
  std::vector<at::Tensor> proposals;
  proposals.reserve(images.sizes.size());
  for (const dtengine::Size size : images.sizes)
    proposals.push_back(propose(outputs, std::ssize(proposals), size));
  return proposals;
}

at::Tensor ProposalNetwork::anchors_of(size_t level, const at::Tensor& map, const at::Tensor& pixels) const {
  const at::TensorOptions type = pixels.options();
  const at::Tensor root = at::tensor(options_.aspect_ratios).sqrt();
  const at::Tensor halves = (at::stack({root.reciprocal(), root}, 1) *
                             std::ldexp(options_.anchor_size / 2, static_cast<int>(level)))
                                .round()
                                .to(type);
  const auto positions = [&](int axis) {
    return at::arange(map.size(axis), type) * (pixels.size(axis) / map.size(axis));
  };
  const at::Tensor centres = at::stack(at::meshgrid({positions(3), positions(2)}, "xy"), 2).view({-1, 1, 2});
  return at::cat({centres - halves, centres + halves}, 2).view({-1, 4});
}

at::Tensor ProposalNetwork::propose(const Outputs& outputs, int64_t image, dtengine::Size size) const {
  const int64_t most = is_training() ? options_.train_proposals : options_.test_proposals;
  std::vector<at::Tensor> chosen;
  std::vector<at::Tensor> levels;
  int64_t start = 0;
  for (const int64_t count : outputs.anchors_by_level) {
    chosen.push_back(std::get<1>(outputs.logits[image].narrow(0, start, count).topk(std::min(most, count))) +
                     start);
    levels.push_back(at::full_like(chosen.back(), std::ssize(levels)));
    start += count;
  }
  const at::Tensor rows = at::cat(chosen);
  const at::Tensor all = dtengine::clip_boxes(
      kCoder.decode(outputs.offsets[image].index_select(0, rows), outputs.anchors.index_select(0, rows)),
      size);
  const at::Tensor sound = dtengine::has_sides_of(all, 1e-3).nonzero().flatten();
  const at::Tensor boxes = all.index_select(0, sound);
  const at::Tensor scores = outputs.logits[image].index_select(0, rows.index_select(0, sound));
  return boxes.index_select(
      0, dtengine::nms(boxes, scores, at::cat(levels).index_select(0, sound), options_.nms_overlap, most));
}

void ProposalNetwork::add_losses(const Outputs& outputs, const std::vector<dtengine::Instances>& truths,
                                 dtengine::NamedTensors& losses) const {
  std::vector<at::Tensor> positives;
  std::vector<at::Tensor> negatives;
  std::vector<at::Tensor> targets;
  for (const dtengine::Instances& truth : truths) {
    const at::Tensor boxes = truth.boxes.to(outputs.anchors.dtype());
    const at::Tensor matches = kMatcher.match(dtengine::box_iou(boxes, outputs.anchors));
    const Sampled sampled = sample_candidates(matches - BoxMatcher::kBackground, options_.samples, 0.5);
    const int64_t start = std::ssize(targets) * outputs.anchors.size(0);
    positives.push_back(sampled.positives + start);
    negatives.push_back(sampled.negatives + start);
    targets.push_back(kCoder.encode(boxes.index_select(0, matches.index_select(0, sampled.positives)),
                                    outputs.anchors.index_select(0, sampled.positives)));
  }
  const at::Tensor positive = at::cat(positives);
  const at::Tensor logits = outputs.logits.flatten().index_select(0, at::cat({positive, at::cat(negatives)}));
  const at::Tensor is_object =
      at::arange(logits.numel(), positive.options()).lt(positive.numel()).to(logits.dtype());
  const int64_t count = std::max<int64_t>(logits.numel(), 1);
  losses["objectness"] =
      at::binary_cross_entropy_with_logits(logits, is_object, {}, {}, at::Reduction::Sum) / count;
  losses["rpn_box"] =
      box_error(outputs.offsets.flatten(0, 1).index_select(0, positive), at::cat(targets)) / count;
}

}  // namespace rcnn
