# A small Mask R-CNN on drawn shapes, until it meets both targets. For your own data, replace the two data sets,
# and add `masks: false` to the model if they have only boxes.
precision: auto
model:
  name: mask_rcnn
  backbone: {name: resnet, depth: 18, base_width: 32}
  fpn_width: 64
  rpn: {anchor_size: 16, train_proposals: 200, test_proposals: 100, samples: 64}
  roi_samples: 48
  box_width: 256
  mask_width: 32

data:
  batch_size: 8
  train:
    dataset: {name: scenes, length: 4000, size_jitter: 0.2}
    sampler: aspect_ratio_grouped
    transforms: [{name: shortest_edge_resize, sizes: [112, 128], max_size: 160}, horizontal_flip]
  val:
    dataset: {name: scenes, length: 200, size_jitter: 0.2, seed: 1}
    transforms: [{name: resize, size: 128, max_size: 160}]
  normalize: {mean: [0.485, 0.456, 0.406], std: [0.229, 0.224, 0.225]}

optimizer: {name: adamw, lr: 0.001, weight_decay: 0.01, decay_biases: false, decay_norms: false, clip_norm: 10}
schedule: {name: cosine, warmup: {length: 50 steps}}
train: {length: 1000 steps}
eval: {every: 100 steps, stop_at: {bbox_map: 0.8, segm_map: 0.85}}
checkpoint: {every: 100 steps}
