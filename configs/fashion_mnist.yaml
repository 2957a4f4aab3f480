# ResNet-20 on all of Fashion-MNIST, until 91% of the test images are right.
# The paths are those of Debian's and Ubuntu's package: apt install dataset-fashion-mnist
base: quickstart.yaml

data:
  train:
    dataset:
      images: /usr/share/datasets/fashion-mnist/train-images-idx3-ubyte.gz
      labels: /usr/share/datasets/fashion-mnist/train-labels-idx1-ubyte.gz
  val:
    dataset:
      images: /usr/share/datasets/fashion-mnist/t10k-images-idx3-ubyte.gz
      labels: /usr/share/datasets/fashion-mnist/t10k-labels-idx1-ubyte.gz

schedule: {warmup: {length: 0.2 epochs}}
train: {length: 3 epochs, log_every: 100 steps}
eval: {every: 0.5 epochs, stop_at: {top1: 0.91}}
