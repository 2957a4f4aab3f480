# ResNet-56 with ACBlocks, with ACNet's 400-epoch recipe. $DATA holds the binary version of CIFAR-10.
precision: auto
model: {name: resnet, depth: 56, num_classes: 10}
blocks: [acblock]

data:
  batch_size: 128
  train:
    dataset: {name: cifar, root: "${DATA}", split: train}
    transforms: [{name: random_crop, size: 32, padding: 4}, horizontal_flip]
  val:
    dataset: {name: cifar, root: "${DATA}", split: test}
    transforms: [{name: center_crop, size: 32}]
  normalize: {mean: [0.4914, 0.4822, 0.4465], std: [0.2470, 0.2435, 0.2616]}

optimizer: {name: sgd, lr: 0.2, momentum: 0.9, weight_decay: 1e-4, groups: [{match: "*.bias", lr_scale: 2}]}
schedule: cosine
train: {length: 400 epochs, log_every: 100 steps, sync_bn: false}
