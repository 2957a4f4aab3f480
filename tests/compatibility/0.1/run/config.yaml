output_dir: .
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
  label_smoothing: 0.1
  width: 4
  num_classes: null
  weights: null
weights: null
blocks:
  - name: my_block
    copies: 1
    include: [conv2]
    exclude: []
  - name: repvgg
    include: []
    exclude: []
data:
  batch_size: 8
  workers: auto
  prefetch: 2
  cache_mb: 0
  skip_bad: 0
  exif_orientation: true
  fast_decode: true
  train:
    dataset:
      name: my_dataset
      length: 64
    transforms:
      - name: random_crop
        size: [32, 32]
        padding: 2
      - name: horizontal_flip
        probability: 0.5
      - name: my_transform
        height: 4
    sampler:
      name: my_sampler
      share: 0.5
  val:
    dataset:
      name: my_dataset
      length: 10
    transforms: []
  normalize:
    mean: [0.125]
    std: [0.33]
optimizer:
  name: sgd
  lr: 0.4
  weight_decay: 0.001
  decay_biases: true
  decay_norms: false
  groups: []
  freeze: []
  clip_norm: null
  larc: null
  momentum: 0.9
  nesterov: false
schedule:
  name: cosine
  min_lr: 0
  warmup:
    length: 7 steps
    shape: linear
    start_factor: null
train:
  length: 3 epochs
  accumulate: 2
  sync_bn: false
  sync_bn_over: ranks
  ema:
    decay: 0.5
    warmup: true
  log_every: 3 steps
  time_limit: null
eval:
  every: 1 epoch
  batch_size: null
  metrics:
    - name: accuracy
      top_k: [1, 5]
    - name: my_metric
      threshold: 0.5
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
