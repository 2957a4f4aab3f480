# Paths are relative to this file.
plugin_paths: [build/@NAME@.so]
output_dir: runs/trial

task: {name: @NAME@, tolerance: 0.5}
model: {name: resnet, depth: 20}

data:
  batch_size: 32
  train:
    dataset: {name: synthetic, length: 512}
  val:
    dataset: {name: synthetic, length: 128, seed: 1}

optimizer: {name: sgd, lr: 0.05, momentum: 0.9}
schedule: cosine
train: {length: 4 epochs}
