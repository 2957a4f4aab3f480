# ImageNet as class folders, $DATA/train and $DATA/val, with the usual preprocessing.
precision: auto
data:
  batch_size: 256
  train:
    dataset: {name: image_folder, root: "${DATA}/train"}
    transforms: [{name: random_resized_crop, size: 224}, horizontal_flip]
  val:
    dataset: {name: image_folder, root: "${DATA}/val"}
    transforms: [{name: resize, size: 256}, {name: center_crop, size: 224}]
  normalize: {mean: [0.485, 0.456, 0.406], std: [0.229, 0.224, 0.225]}

train: {log_every: 100 steps, sync_bn: false}  # As the published recipes have it.
checkpoint: {every: 1000 steps}
