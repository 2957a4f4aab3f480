# SSD300 with NVIDIA's 65-epoch recipe, at its rate for a batch of 32.
base: parts/coco.yaml
model:
  name: ssd
  backbone: {name: resnet, depth: 50, weights: "hf://timm/resnet50.tv2_in1k"}
  num_classes: 80

data:
  batch_size: 32
  train:
    transforms:
      - ssd_crop
      - {name: resize, size: [300, 300]}
      - {name: color_jitter, brightness: 0.125, contrast: 0.5, saturation: 0.5, hue: 0.05}
      - horizontal_flip
  val:
    transforms: [{name: resize, size: [300, 300]}]

optimizer: {name: sgd, lr: 2.6e-3, momentum: 0.9, weight_decay: 5e-4, decay_biases: false, decay_norms: false}
schedule: {name: multi_step, milestones: [43 epochs, 54 epochs], warmup: {length: 300 steps}}
train: {length: 65 epochs}
