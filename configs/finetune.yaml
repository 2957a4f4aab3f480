# A pretrained ResNet-18 on your own images, kept as $DATA/train/CLASS/*.jpg and $DATA/val/CLASS/*.jpg:
#   DATA=~/flowers dtengine run configs/finetune.yaml
# Add 'blocks=[repvgg]' to train with extra branches, which are fused away afterwards.
base: parts/imagenet.yaml
model: {name: resnet, depth: 18, label_smoothing: 0.1}
weights: hf://timm/resnet18.a1_in1k

data:
  batch_size: 32
  train:
    transforms: [{name: random_resized_crop, size: 224, scale: [0.35, 1]}, horizontal_flip]

optimizer:
  name: adamw
  lr: 5e-4
  weight_decay: 0.05
  decay_biases: false
  decay_norms: false
  groups: [{match: fc, lr_scale: 10}]  # The head is new, and has further to go.
schedule: {name: cosine, warmup: {length: 1 epoch}}
train: {length: 10 epochs, log_every: 10 steps, sync_bn: true}
eval: {metrics: [accuracy, confusion]}
