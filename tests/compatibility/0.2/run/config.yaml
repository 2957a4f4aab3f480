dtengine_config: 3
output_dir: /tmp/example/run
seed: 7
device: cpu
precision: fp32
tf32: false
deterministic: null
kernels: tuned
threads: 1
loss_scaling:
  scale: 65536
  dynamic: true
  growth_interval: 2000
plugin_paths: []
model:
  name: my_model
  label_smoothing: 0
  width: 4
  num_classes: null
  weights: null
  weights_prefix: null
weights: null
blocks:
  - name: acblock
    include: []
    exclude: []
task:
  name: my_task
  tolerance: 0.25
loss:
  name: my_loss
  q: 0.3
  weight: 1
distill: null
data:
  batch_size: 6
  workers: auto
  prefetch: 2
  cache_mb: 0
  skip_bad: 0
  exif_orientation: true
  background: [128, 128, 128]
  pixel_range: []
  fast_decode: true
  optional: false
  train:
    dataset:
      name: image_folder
      root: /tmp/example/images
      split: null
      val_share: null
      folds: 4
      fold: 1
      split_seed: 0
      group_copies: true
      grey: false
      classes: null
      encoding: null
    transforms:
      - name: random_resized_crop
        size: [16, 16]
        scale: [0.08, 1]
        ratio: [0.75, 1.3333333333333333]
        interpolation: bilinear
      - name: horizontal_flip
        probability: 0.5
    sampler:
      name: random
  val:
    dataset:
      name: image_folder
      root: /tmp/example/images
      split: null
      val_share: null
      folds: 4
      fold: 1
      split_seed: 0
      group_copies: true
      grey: false
      classes: null
      encoding: null
    transforms:
      - name: resize
        size: [18]
        max_size: null
        interpolation: bilinear
      - name: center_crop
        size: [16, 16]
    allow_overlap: false
    match_classes: name
  normalize:
    mean: [0.4]
    std: [0.2]
optimizer:
  name: my_optimizer
  lr: 0.003
  weight_decay: 0.1
  decay_biases: true
  decay_norms: true
  layer_decay: null
  groups: []
  freeze: []
  freeze_statistics: true
  clip_norm: null
  larc: null
  beta1: 0.9
  beta2: 0.99
schedule:
  name: my_schedule
  decay_share: 0.25
  warmup:
    length: 7 steps
    shape: linear
    start_factor: null
    end_factor: 1
  interval: step
train:
  length: 4 epochs
  accumulate: 2
  sync_bn: true
  sync_bn_over: ranks
  ema:
    decay: 0.5
    warmup: true
  cuda_graphs: false
  log_every: 2 steps
  time_limit: null
eval:
  every: 1 epoch
  batch_size: null
  metrics:
    - name: accuracy
      top_k: [1, 5]
  precise_bn: null
  monitor: loss
  stop_at: {}
  patience: 5
  min_delta: 0
checkpoint:
  every: 1 epoch
  keep: 1
distributed:
  processes: 1
  timeout: 600 seconds
mlflow: null
