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

optimizer: {name: @NAME@, lr: 0.001, weight_decay: 0.1}
schedule: cosine
train: {length: 4 epochs}
