seed: 7
device: cpu
threads: 1
model: {name: my_model, width: 4, label_smoothing: 0.1}
blocks: [{name: my_block, include: conv2}, repvgg]

data:
  batch_size: 8
  train:
    dataset: {name: my_dataset, length: 64}
    sampler: {name: my_sampler, share: 0.5}
    transforms: [{name: random_crop, size: 32, padding: 2}, horizontal_flip, my_transform]
  val:
    dataset: {name: my_dataset, length: 10}
  normalize: {mean: 0.125, std: 0.33}

optimizer: {name: sgd, lr: 0.4, momentum: 0.9, weight_decay: 1.0e-3, decay_norms: false}
schedule: {name: cosine, warmup: {length: 7 steps}}
train: {length: 3 epochs, accumulate: 2, log_every: 3 steps, ema: {decay: 0.5}}
eval: {metrics: [accuracy, my_metric], monitor: loss, patience: 5}
checkpoint: {every: 1 epoch, keep: 1}
