# ResNet-20 on the 6,000 + 1,000 Fashion-MNIST images that ship with dtengine.
precision: auto
model: {name: resnet, depth: 20, label_smoothing: 0.1}

data:
  batch_size: 64
  train:
    dataset:
      name: idx
      images: ../data/fashion_mnist_slice/train-images-idx3-ubyte.gz
      labels: ../data/fashion_mnist_slice/train-labels-idx1-ubyte.gz
      class_names: &classes [t-shirt, trouser, pullover, dress, coat, sandal, shirt, sneaker, bag, ankle boot]
    transforms: [horizontal_flip]
  val:
    dataset:
      name: idx
      images: ../data/fashion_mnist_slice/t10k-images-idx3-ubyte.gz
      labels: ../data/fashion_mnist_slice/t10k-labels-idx1-ubyte.gz
      class_names: *classes
  normalize: {mean: 0.286, std: 0.353}

optimizer: {name: sgd, lr: 0.1, momentum: 0.9, nesterov: true, weight_decay: 5.0e-4, decay_norms: false}
schedule: {name: cosine, warmup: {length: 0.5 epochs}}
train: {length: 6 epochs}
