# A linear classifier on frozen DINOv2-S features, for your own images in $DATA/train/CLASS/ and $DATA/val/CLASS/:
#   DATA=~/flowers dtengine run configs/linear_probe.yaml
# The weights give the architecture and the preprocessing, so any other `weights` serve too. To fine-tune all of the
# model, add optimizer.freeze=[] optimizer.lr=2e-4 optimizer.layer_decay=0.75.
precision: auto
weights: hf://facebook/dinov2-small

data:
  batch_size: 32
  train:
    dataset: {name: image_folder, root: "${DATA}/train"}
    transforms: [{name: random_resized_crop, size: 224, scale: [0.5, 1], interpolation: bicubic}, horizontal_flip]
  val:
    dataset: {name: image_folder, root: "${DATA}/val"}

optimizer: {name: adamw, lr: 2e-3, weight_decay: 0.01, decay_biases: false, decay_norms: false, freeze: backbone}
schedule: cosine
train: {length: 5 epochs, log_every: 10 steps}
eval: {metrics: [accuracy, confusion]}
