# A small SSD on drawn shapes. For your own data, replace the two data sets.
precision: auto
model:
  name: ssd
  backbone: {name: resnet, depth: 18, base_width: 32}
  size: 128
  extra_width: 64

data:
  batch_size: 16
  train:
    dataset: {name: scenes, length: 4000}
    transforms: [ssd_crop, {name: resize, size: [128, 128]}, horizontal_flip]
  val:
    dataset: {name: scenes, length: 200, seed: 1}
    transforms: [{name: resize, size: [128, 128]}]
  normalize: {mean: [0.485, 0.456, 0.406], std: [0.229, 0.224, 0.225]}

optimizer: {name: adamw, lr: 0.002, weight_decay: 0.01, decay_biases: false, decay_norms: false}
schedule: {name: cosine, warmup: {length: 50 steps}}
train: {length: 600 steps}
eval: {every: 200 steps}
checkpoint: {every: 200 steps}
