dtengine_config: 4
output_dir: /tmp/example/run
seed: 7
device: cpu
precision: fp32
tf32: null
deterministic: null
kernels: tuned
threads: 1
loss_scaling:
  scale: 65536
  dynamic: true
  growth_interval: 2000
plugin_paths: []
model:
  name: small_convnet
  widths: [4, 8]
  norm: batch
  norm_groups: 32
  norm_eps: 0.00001
  norm_momentum: 0.1
  head_bias: true
  dropout: 0
  label_smoothing: 0
  num_classes: null
  weights: null
  weights_prefix: null
weights: null
blocks:
  - name: qarepvgg
    include: []
    exclude: []
task:
  name: classification
loss:
  name: cross_entropy
  class_weights: null
  weight: 1
distill: null
data:
  batch_size: 8
  size: [16, 16]
  workers: auto
  prefetch: 2
  cache_mb: 0
  skip_bad: 0
  exif_orientation: true
  background: [128, 128, 128]
  background_class: null
  pixel_range: []
  fast_decode: true
  optional: false
  train:
    dataset:
      name: my_dataset
      length: 40
      split: null
      val_share: 0.2
      folds: null
      fold: 0
      split_seed: 0
      group_copies: true
      group_pattern: null
      stratify_multi_label: true
      classes: null
      encoding: null
      plain_class_file: null
    transforms:
      - name: random_resized_crop
        size: [16, 16]
        scale: [0.08, 1]
        ratio: [0.75, 1.3333333333333333]
        interpolation: bilinear
      - name: my_transform
        height: 2
    sampler:
      name: random
      repeats: 1
  val:
    dataset:
      name: my_dataset
      length: 40
      split: null
      val_share: 0.2
      folds: null
      fold: 0
      split_seed: 0
      group_copies: true
      group_pattern: null
      stratify_multi_label: true
      classes: null
      encoding: null
      plain_class_file: null
    transforms:
      - name: resize
        size: [18]
        keep_ratio: none
        max_size: null
        interpolation: bilinear
        rounding: down
      - name: center_crop
        size: [16, 16]
        rounding: even
        fill: []
    tile: null
    allow_overlap: false
    copies: auto
    match_classes: name
  normalize:
    mean: [0.4]
    std: [0.2]
optimizer:
  name: sgd
  lr: 0.05
  weight_decay: 0
  decay_biases: true
  decay_norms: true
  layer_decay: null
  groups: []
  freeze: []
  freeze_statistics: true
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
    end_factor: 1
  interval: step
train:
  length: 4 epochs
  accumulate: 1
  sync_bn: true
  sync_bn_over: ranks
  ema:
    decay: 0.5
    warmup: true
  feature_cache_mb: 2000
  cuda_graphs: false
  log_every: 2 steps
  time_limit: null
stages:
  - until: 50%
    set:
      optimizer:
        freeze: [backbone]
      data:
        size: [12, 12]
        train:
          transforms:
            - name: random_resized_crop
              size: [12, 12]
              scale: [0.08, 1]
              ratio: [0.75, 1.3333333333333333]
              interpolation: bilinear
            - name: my_transform
              height: 2
eval:
  every: 1 epoch
  batch_size: null
  metrics:
    - name: accuracy
      top_k: [1, 5]
  precise_bn: null
  monitor: loss
  keep_best: false
  stop_at: {}
  patience: null
  min_delta: 0
callbacks:
  - name: my_callback
    decay: 0.5
checkpoint:
  every: 1 epoch
  keep: 1
distributed:
  processes: 1
  timeout: 600 seconds
mlflow: null
