# SSD300 on a pretrained ResNet-18, for a few hundred of your own images in Pascal VOC's form:
#   DATA=~/cells dtengine run configs/finetune_ssd.yaml
precision: auto
model:
  name: ssd
  backbone: {name: resnet, depth: 18, weights: "hf://timm/resnet18.a1_in1k"}

data:
  batch_size: 8
  train:
    dataset: {name: voc, root: "${DATA}", split: train}
    transforms: [ssd_crop, {name: resize, size: [300, 300]}, horizontal_flip]
  val:
    dataset: {name: voc, root: "${DATA}", split: val}
    transforms: [{name: resize, size: [300, 300]}]
  normalize: {mean: [0.485, 0.456, 0.406], std: [0.229, 0.224, 0.225]}

# Some pretrained backbones, such as EfficientNet, have maps with large values, and so large first gradients.
optimizer: {name: adamw, lr: 0.001, weight_decay: 0.01, decay_biases: false, decay_norms: false, clip_norm: 10}
schedule: {name: cosine, warmup: {length: 25 steps}}
train: {length: 200 steps}
eval: {every: 100 steps}
