# ResNet-50 with the 90-epoch recipe of He et al. and torchvision.
base: parts/imagenet.yaml
model: {name: resnet, depth: 50, num_classes: 1000}

optimizer: {name: sgd, lr: 0.1, momentum: 0.9, weight_decay: 1e-4}
schedule: {name: multi_step, milestones: [30 epochs, 60 epochs]}
train: {length: 90 epochs}
