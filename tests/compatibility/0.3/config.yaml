seed: 7
device: cpu
threads: 1
model: {name: small_convnet, widths: [4, 8]}
blocks: [qarepvgg]

data:
  batch_size: 8
  size: 16
  train:
    dataset: {name: my_dataset, length: 40, val_share: 0.2}
    transforms: [random_resized_crop, {name: my_transform, height: 2}]
  normalize: {mean: 0.4, std: 0.2}

optimizer: {name: sgd, lr: 0.05, momentum: 0.9}
schedule: {name: cosine, warmup: {length: 7 steps}}
train: {length: 4 epochs, log_every: 2 steps, ema: {decay: 0.5}}
stages:
  - {until: 50%, set: {optimizer.freeze: backbone, data.size: 12}}
eval: {monitor: loss}
checkpoint: {every: 1 epoch, keep: 1}
callbacks: [{name: my_callback, decay: 0.5}]
