# COCO 2017 as it unpacks: $DATA/annotations, $DATA/train2017 and $DATA/val2017.
precision: auto
data:
  train:
    dataset:
      name: coco
      annotations: "${DATA}/annotations/instances_train2017.json"
      root: "${DATA}/train2017"
      skip_empty: true
  val:
    dataset: {name: coco, annotations: "${DATA}/annotations/instances_val2017.json", root: "${DATA}/val2017"}
  normalize: {mean: [0.485, 0.456, 0.406], std: [0.229, 0.224, 0.225]}

train: {log_every: 100 steps, sync_bn: false}  # As the published recipes have it.
checkpoint: {every: 2500 steps}
