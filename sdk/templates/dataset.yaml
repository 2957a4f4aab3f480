# Paths are relative to this file.
plugin_paths: [build/@NAME@.so]
output_dir: runs/trial

model: {name: resnet, depth: 20}

data:
  batch_size: 32
  train:
    dataset: {name: @NAME@, length: 512}
  val:
    dataset: {name: @NAME@, length: 128}

optimizer: {name: sgd, lr: 0.05, momentum: 0.9}
schedule: cosine
train: {length: 4 epochs}
