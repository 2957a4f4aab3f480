# Paths are relative to this file.
plugin_paths: [build/@NAME@.so]
output_dir: runs/trial

model: {name: resnet, depth: 20}

data:
  batch_size: 32
  train:
    dataset: {name: synthetic, length: 512}
  val:
    dataset: {name: synthetic, length: 128, seed: 1}

optimizer: {name: sgd, lr: 0.05, momentum: 0.9}
schedule: {name: @NAME@, decay_share: 0.25, warmup: {length: 8 steps}}
train: {length: 4 epochs}
