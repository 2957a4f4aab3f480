# RepVGG-A0 in its training form, with the 120-epoch recipe of Ding et al. `dtengine export` gives the plain one.
base: parts/imagenet.yaml
model: {name: repvgg, variant: a0, num_classes: 1000}
blocks: [repvgg]

optimizer: {name: sgd, lr: 0.1, momentum: 0.9, weight_decay: 1e-4, decay_biases: false, decay_norms: false}
schedule: cosine
train: {length: 120 epochs}
