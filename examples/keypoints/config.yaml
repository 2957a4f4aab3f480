# Finds the eyes and the mouth of drawn faces. The data's field chooses the task, and that the loss and the metric.
plugin_paths: [build/keypoints.so]
output_dir: runs/faces

# A heatmap for each of the data's "classes", which are its points.
model: {name: unet, width: 8, backbone: {name: resnet, depth: 20}}

data:
  batch_size: 16
  train:
    dataset: {name: faces, length: 2000}
    transforms: [{name: random_rotation, degrees: 20}, horizontal_flip]
  val:
    dataset: {name: faces, length: 100}

optimizer: {name: adamw, lr: 0.01}
schedule: {name: cosine, warmup: {length: 10 steps}}
train: {length: 150 steps}
