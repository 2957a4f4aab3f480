seed: 7
device: cpu
threads: 1
task: {name: my_task, tolerance: 0.25}
model: {name: my_model, width: 4}
blocks: [acblock]
loss: {name: my_loss, q: 0.3}

data:
  batch_size: 6
  train:
    dataset: {name: image_folder, root: images, folds: 4, fold: 1}
    transforms: [{name: random_resized_crop, size: 16}, horizontal_flip]
  normalize: {mean: 0.4, std: 0.2}

optimizer: {name: my_optimizer, lr: 0.003, weight_decay: 0.1}
schedule: {name: my_schedule, decay_share: 0.25, warmup: {length: 7 steps}}
train: {length: 4 epochs, accumulate: 2, log_every: 2 steps, ema: {decay: 0.5}}
eval: {monitor: loss, patience: 5}
checkpoint: {every: 1 epoch, keep: 1}
