# Mask R-CNN R50-FPN with MLPerf's recipe and targets. The run ends after the first epoch that meets both.
base: parts/coco.yaml
model:
  name: mask_rcnn
  backbone: {name: resnet, depth: 50, norm: frozen, weights: "hf://timm/resnet50.tv_in1k"}
  num_classes: 80

data:
  batch_size: 16
  train:
    sampler: aspect_ratio_grouped
    transforms: [{name: resize, size: 800, max_size: 1333}, horizontal_flip]
  val:
    transforms: [{name: resize, size: 800, max_size: 1333}]

optimizer:
  name: sgd
  lr: 0.02
  momentum: 0.9
  weight_decay: 1e-4
  groups: [{match: "*.bias", lr_scale: 2, weight_decay: 0}]
schedule:
  name: multi_step
  milestones: [60000 steps, 80000 steps]
  warmup: {length: 500 steps, start_factor: 0.333333}
train: {length: 90000 steps}
eval: {stop_at: {bbox_map: 0.377, segm_map: 0.339}}
