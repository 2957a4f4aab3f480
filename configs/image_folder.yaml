# ResNet-18 from scratch on your own images, kept as $DATA/train/CLASS/*.jpg and $DATA/val/CLASS/*.jpg:
#   DATA=~/flowers dtengine run configs/image_folder.yaml
precision: auto
model: {name: resnet, depth: 18, label_smoothing: 0.1}

data:
  batch_size: 32
  train:
    dataset: {name: image_folder, root: "${DATA}/train"}
    transforms: [{name: random_resized_crop, size: 128, scale: [0.3, 1]}, horizontal_flip]
  val:
    dataset: {name: image_folder, root: "${DATA}/val"}
    transforms: [{name: resize, size: 146}, {name: center_crop, size: 128}]
  normalize: {mean: [0.485, 0.456, 0.406], std: [0.229, 0.224, 0.225]}

optimizer: {name: adamw, lr: 0.001, weight_decay: 0.05, decay_biases: false, decay_norms: false}
schedule: {name: cosine, warmup: {length: 2 epochs}}
train: {length: 15 epochs}
