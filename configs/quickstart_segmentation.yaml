# A small U-Net on drawn shapes. For your own data, replace the two data sets with
# {name: mask_folder, images: DIR, masks: DIR, classes: [background, ...]}.
precision: auto
model:
  name: unet
  backbone: {name: resnet, depth: 18, base_width: 16}

data:
  batch_size: 16
  train:
    dataset: {name: scenes, annotations: class_map, size: 96, length: 10000}
    transforms: [horizontal_flip]
  val:
    dataset: {name: scenes, annotations: class_map, size: 96, length: 200}
  normalize: {mean: [0.485, 0.456, 0.406], std: [0.229, 0.224, 0.225]}

loss: [cross_entropy, dice]
optimizer: {name: adamw, lr: 0.005, weight_decay: 0.01, decay_biases: false, decay_norms: false}
schedule: {name: cosine, warmup: {length: 30 steps}}
train: {length: 400 steps}
eval: {every: 100 steps}
checkpoint: {every: 100 steps}
